def self_check() -> None:
    raise NotImplementedError
