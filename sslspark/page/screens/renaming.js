// The classes or tags with their labels, and renaming or merging one.

import { refusal, renameAndTell } from "../changes.js";
import { run } from "../session.js";
import { exploring } from "../source.js";
import { button, dialog, el, empty, loading } from "../views/dom.js";
import { alphabetical, counted } from "../views/format.js";
import { named } from "../views/row.js";

export function classList(onChange) {
  if (!run.names.length) return empty("There are none yet. Label a row to make the first.");
  const line = (name) =>
    el(
      "li",
      named(name),
      el(
        "a.link",
        { href: exploring({ label: name, status: "labeled" }) },
        counted(run.state.classes[name], "label"),
      ),
      button("Rename…", () => rename(name, "", onChange), ".quiet"),
    );
  return el("ul.classes", alphabetical(run.names).map(line));
}

export function rename(old, suggested, onChange) {
  const others = run.names.filter((name) => name !== old).map((value) => el("option", { value }));
  const input = el("input", {
    value: suggested,
    list: "names",
    autocomplete: "off",
    "aria-label": "New name",
    oninput: update,
  });
  const [submit, effect, status] = [el("button.primary"), el("p.note"), el("")];
  const wanted = () => input.value.trim();
  const isMerge = () => wanted() !== old && run.names.includes(wanted());

  function update() {
    submit.textContent = isMerge() ? "Merge" : "Rename";
    submit.disabled = !wanted() || wanted() === old;
    effect.textContent = isMerge()
      ? `${wanted()} will take in its ${counted(run.state.classes[old], "label")}.`
      : "Give it a new name, or another's name to merge the two.";
  }

  function apply(isMeant) {
    submit.disabled = true;
    loading(status, "Spreading the labels again…", async () => {
      try {
        await renameAndTell(old, wanted(), isMeant, onChange);
      } catch (error) {
        update();
        return refusal(error, () => apply(true));
      }
      opened.close();
    });
  }

  const onsubmit = (event) => {
    event.preventDefault();
    apply(false);
  };
  const form = el(
    "form.value",
    { onsubmit },
    input,
    submit,
    el("datalist", { id: "names" }, others),
  );
  const opened = dialog(`Rename “${old}”`, effect, form, status);
  update();
  input.focus();
}
