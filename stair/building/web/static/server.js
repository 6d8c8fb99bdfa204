// Talking to the server. Addresses are relative, so each carries the secret of the page's own.

export class ServerError extends Error {}

/** The server understood, and said no. Any other error may go away if the request is sent again. */
export class Refusal extends ServerError {}

export async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new ServerError("The server cannot be reached.");
  });
  if (!response.ok) throw new (response.status < 500 ? Refusal : ServerError)(await response.text());
  return response;
}

export const get = async (path) => (await request(path)).json();

export async function post(path, content = null) {
  const headers = { "Content-Type": "application/json" };
  return (
    await request(path, { method: "POST", headers, body: JSON.stringify(content), keepalive: path === "leave" })
  ).json();
}

/** Who is here, with the project's guidelines and classes. Every change of page loads it again. */
export const me = {};

export const classOf = (id) => me.classes.find((item) => item.id === id) ?? { name: "A new class: please reload" };

/** STAIR's names have underscores for spaces. */
export const className = (id) => classOf(id).name.replaceAll("_", " ");

export const classOptions = () => me.classes.map(({ id }) => [id, className(id)]);
