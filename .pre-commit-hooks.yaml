- id: threadlang-fmt
  name: threadlang fmt
  description: Format .thread files.
  language: python
  entry: threadlang fmt
  files: (?i)\.thread$

- id: threadlang-compile-check
  name: threadlang compile --check
  description: Fail if a generated module is not what its source compiles to.
  language: python
  entry: threadlang compile --check
  args: ["."]
  # A module also goes stale when an import changes or a source is deleted, so all are checked.
  pass_filenames: false
  always_run: true
