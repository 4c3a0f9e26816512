// What the two halves of the page share. Words from the server are only ever set as text, never as HTML.

export const byId = (id) => document.getElementById(id);
export const apiKey = () => byId("key").value;
export const language = () => byId("language").value;

export function element(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}

export function showProblem(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

export async function call(path, options = {}) {
  const response = await fetch(path, { ...options, headers: apiKey() ? { Authorization: `Bearer ${apiKey()}` } : {} });
  byId("unlock").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(apiKey() && "That is not this server's API key.");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}
