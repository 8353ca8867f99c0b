// The rules for client/html/script. tsc finds unknown names, and Prettier does the layout.
import js from "@eslint/js";

const MARKUP = "Traced text must stay text: build elements with dom.js.";
const EMBED = "embed.py joins only `import { a } from` and `export const|function|class`.";

export default [
  js.configs.recommended,
  {
    languageOptions: { ecmaVersion: 2020 },
    rules: {
      "no-undef": "off",
      complexity: ["error", 20],
      eqeqeq: "error",
      "max-depth": ["error", 3],
      "max-len": ["error", { code: 100, ignoreTemplateLiterals: true, ignoreStrings: true }],
      "max-lines": ["error", 400],
      "max-lines-per-function": ["error", 80],
      "no-console": "error",
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: MARKUP,
        })),
      ],
      "no-restricted-syntax": [
        "error",
        ...[
          "ExportAllDeclaration",
          "ExportDefaultDeclaration",
          "ExportSpecifier",
          "ExportNamedDeclaration > VariableDeclaration[kind!='const']",
          "ExportNamedDeclaration > VariableDeclaration[declarations.length>1]",
          "ImportDefaultSpecifier",
          "ImportExpression",
          "ImportNamespaceSpecifier",
        ].map((selector) => ({ selector, message: EMBED })),
      ],
    },
  },
];
