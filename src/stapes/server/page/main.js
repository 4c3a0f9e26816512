import "./captions.js";
import "./recording.js";
import { byId, call, showProblem } from "./shared.js";

async function showModel() {
  const [model] = (await (await call("v1/models")).json()).data;
  const names = new Intl.DisplayNames("en", { type: "language" });
  const options = model.languages.map((code) => new Option(names.of(code), code));
  options.sort((one, other) => one.text.localeCompare(other.text));
  byId("model").textContent = model.id;
  byId("language").length = 1;
  byId("language").append(...options);
  showProblem("");
}

const start = () => showModel().catch((error) => showProblem(error.message));

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  start();
};
start();
