// The classes or tags with their labels, and renaming or merging one.

import { refusal, tell } from "../changes.js";
import { call, run } from "../session.js";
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
        "a",
        { href: exploring({ label: name, status: "labeled" }) },
        counted(run.state.classes[name], "label"),
      ),
      button("Rename or merge…", () => rename(name, "", onChange), ".quiet"),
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
    const merge = `Its ${counted(run.state.classes[old], "label")} will join those of ${wanted()}, for good.`;
    effect.textContent = `${isMerge() ? merge : "Give it a new name, or another's name to merge the two."} Undo does not reach back past this.`;
  }

  function apply(isMeant) {
    const done = `${isMerge() ? "Merged" : "Renamed"} ${old} ${isMerge() ? "into" : "to"} ${wanted()}`;
    submit.disabled = true;
    loading(status, "Spreading the labels again…", async () => {
      try {
        await call("rename", { old, new: wanted(), is_meant: isMeant });
      } catch (error) {
        update();
        return refusal(error, () => apply(true));
      }
      opened.close();
      tell(done);
      onChange();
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
  const opened = dialog(`Rename ${old}`, effect, form, status);
  update();
  input.focus();
}
