// Answers each connection to port 7002. A line with a number costs that many seconds of computing.
import { createServer } from "node:net";

function renderPage(seconds) {
  let sum = 0;
  for (const end = Date.now() + 1000 * seconds; Date.now() < end;) {
    for (let i = 0; i < 1000000; i++) sum = (Math.imul(sum, 31) + i) | 0;
  }
  return sum;
}

createServer((client) => {
  client.once("data", (line) => client.end(`${renderPage(Number(line))}\n`));
}).listen(7002, "127.0.0.1");
