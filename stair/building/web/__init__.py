"""The web application. A person's pages and requests all lie under their secret: `/SECRET/` and `/SECRET/api/...`.

There is no cookie, so a request that another site's page makes carries nothing that names a person.
"""
