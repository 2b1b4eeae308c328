import { NoMatch, t, tool } from "./sdk/index.js";

export const countWords = tool(
  {
    description: "Counts the words in a text.",
    effect: "read",
    input: { text: t.string("Words are separated by spaces.") },
    output: t.integer(),
  },
  ({ text }) => {
    const words = text.match(/\S+/g);
    if (!words) throw new NoMatch("the text has no words");
    return words.length;
  },
);
