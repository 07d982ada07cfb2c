// For tests/test_grammar.py: runs the grammars on VS Code's own highlighter.
// Reads a JSON list of [scope, text], and prints the scopes of each character of each text.

const fs = require("node:fs");
const oniguruma = require("vscode-oniguruma");
const textmate = require("vscode-textmate");
const { grammars } = require("./package.json").contributes;

const registry = new textmate.Registry({
  onigLib: oniguruma
    .loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")))
    .then(() => oniguruma),
  getInjections: (scope) =>
    grammars.filter((each) => each.injectTo?.includes(scope)).map((each) => each.scopeName),
  async loadGrammar(scopeName) {
    const ours = grammars.find((each) => each.scopeName === scopeName);
    return ours ? require(ours.path) : { scopeName, patterns: [] };
  },
});

async function scopesOf([scope, text]) {
  const grammar = await registry.loadGrammar(scope);
  let state = textmate.INITIAL;
  return text.split("\n").flatMap((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    const inLine = tokens.flatMap(({ startIndex, endIndex, scopes }) =>
      Array.from(line.slice(startIndex, endIndex), () => scopes.at(-1)),
    );
    return [...inLine, null];
  });
}

const texts = JSON.parse(fs.readFileSync(0, "utf8"));
Promise.all(texts.map(scopesOf)).then((scopes) => console.log(JSON.stringify(scopes)));
