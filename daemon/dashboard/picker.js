// The box that names the open database. Typing and arrows only move in its list; Enter or a click opens one.
import { h, update } from "./dom.js";
import { count } from "./format.js";
import { databaseLink, go } from "./route.js";
import { matching } from "./search.js";

const kChoicesShown = 50;

export class Picker {
  #input;
  #list;
  #databases = [];
  #current = "";
  #query = "";
  #choices = [];
  #active;  // By name, since the list may change under the reader.

  constructor(input, list) {
    this.#input = input;
    this.#list = list;
    input.onfocus = () => input.select();
    input.onclick = () => list.hidden && this.#open("");
    input.oninput = () => this.#open(input.value);
    input.onblur = () => this.#close();
    input.onkeydown = (event) => this.#press(event);
    list.onmousedown = (event) => event.preventDefault();  // The box keeps the focus.
    list.onclick = ({ target }) => this.#choose(target.closest("[role=option]")?.dataset.key);
  }

  // Each of `databases` has a `name` and a `kind`.
  show(databases, current) {
    this.#databases = databases;
    if (current !== this.#current) {
      this.#current = current;
      this.#close();
    }
    if (!this.#list.hidden) this.#draw();
  }

  #open(query) {
    this.#query = query;
    this.#active = query || this.#current;
    this.#list.hidden = false;
    this.#input.ariaExpanded = "true";
    if (!query && this.#input.value) this.#input.select();
    this.#draw();
    this.#reveal();
  }

  #close() {
    this.#list.hidden = true;
    this.#input.ariaExpanded = "false";
    this.#input.removeAttribute("aria-activedescendant");
    this.#input.value = this.#current;
  }

  #choose(name) {
    if (name === undefined) return;
    go(databaseLink(name));
    this.#close();
  }

  #press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && this.#list.hidden) {
      this.#open("");
    } else if (step) {
      this.#active = this.#choices.at((this.#choices.indexOf(this.#active) + step) % this.#choices.length);
      this.#draw();
      this.#reveal();
    } else if (event.key === "Enter" && !this.#list.hidden) {
      this.#choose(this.#active);
    } else if (event.key === "Escape") {
      this.#close();
      this.#input.select();
    } else {
      return;
    }
    event.preventDefault();
  }

  #draw() {
    const found = matching(this.#databases, this.#query, ({ name }) => name);
    const shown = found.filter(({ name }, index) => index < kChoicesShown || name === (this.#query || this.#current));
    this.#choices = shown.map(({ name }) => name);
    if (!this.#choices.includes(this.#active)) [this.#active] = this.#choices;
    const remark = !found.length ? "No name matches" : found.length > shown.length && `Type to find ${count(found.length - shown.length)} more`;
    update(this.#list,
      shown.map(({ name, kind }, index) => h("li",
        { id: `choice-${index}`, role: "option", "data-key": name, "aria-selected": String(name === this.#active) },
        h("span", name), kind !== "good" && h(`span.badge.${kind}`, kind === "bad" ? "problem" : "note"))),
      remark && h("li.quiet", { role: "presentation" }, remark));
    this.#input.setAttribute("aria-activedescendant", this.#list.querySelector("[aria-selected=true]")?.id ?? "");
  }

  #reveal() {
    this.#list.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }
}
