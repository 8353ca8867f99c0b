root: true
extends: eslint:recommended
env: { browser: true, es6: true }
globals: { BigInt: readonly }
parserOptions: { ecmaVersion: 2020, sourceType: module }
rules:
  # Traced text must stay text, and the page must stay offline.
  no-eval: error
  no-implied-eval: error
  no-new-func: error
  no-restricted-globals: [error, fetch, XMLHttpRequest, WebSocket, event, name, top, length]
  no-restricted-properties:
    - error
    - property: innerHTML
    - property: outerHTML
    - property: insertAdjacentHTML
    - { object: document, property: write }
  # These are the forms of import and export that embed.py cannot join.
  no-restricted-syntax:
    - error
    - ExportDefaultDeclaration
    - ExportAllDeclaration
    - ExportSpecifier
    - ImportDefaultSpecifier
    - ImportNamespaceSpecifier
    - ImportExpression
    - "ExportNamedDeclaration > VariableDeclaration[kind!='const']"
    - "ExportNamedDeclaration > VariableDeclaration[declarations.length>1]"

  complexity: [error, 16]
  consistent-return: error
  eqeqeq: error
  max-lines: [error, 300]
  max-lines-per-function: [error, 60]
  no-param-reassign: error
  no-shadow: error
  no-var: error
  prefer-const: error

  comma-dangle: [error, always-multiline]
  indent: [error, 2]
  max-len: [error, 120]
  no-trailing-spaces: error
  quotes: [error, double]
  semi: error
