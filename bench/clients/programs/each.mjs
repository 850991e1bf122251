// Holds two turns with a tool in each given way, plain and streamed, on each kind of upstream.
import assert from "node:assert";

export const QUESTIONS = ["My name is Mina.", "What is my name?"];
const WHOLE = "My name is Mina. sunny What is my name? sunny";

export async function each(converse, ways) {
  for (const way of ways) {
    for (const model of ["chat", "responses", "messages"]) {
      for (const stream of [false, true]) {
        const answer = await converse(way, model, stream, crypto.randomUUID());
        assert.equal(answer, WHOLE, `${way}, ${model}, ${stream}: ${answer}`);
      }
    }
    console.log("ok   ", way);
  }
}
