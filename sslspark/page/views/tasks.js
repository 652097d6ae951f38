// How the pages speak of each task, and which parts it has. Nothing else tests a task's name.
//
//   names        what its labels are made of, if they have names
//   isExclusive  a row has just one: so classes can be confused, and a row can be like none of them
//   needs        what must be so before there are predictions
//   promise      what `certify` counts, and what it sets a threshold on
//   legend       what the map's colours mean, where no name says it
//   correction   the words for an answer that `audit` suggests, if it can be given as it is

export const TASKS = {
  classes: {
    names: { one: "class", title: "Classes" },
    isExclusive: true,
    needs: "two classes have a label",
    promise: { things: "predictions", level: "confidence" },
    correction: (name) => name,
  },
  tags: {
    names: { one: "tag", title: "Tags" },
    needs: "a few rows have tags",
    promise: { things: "tags", level: "chance" },
    correction: (tags) => (tags === "-" ? "no tag" : tags),
  },
  values: {
    needs: "a few rows have a value",
    legend: "Blue is low and orange high.",
  },
};
