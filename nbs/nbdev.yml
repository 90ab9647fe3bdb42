project:
  output-dir: _docs

website:
  title: "uqlit"
  site-url: "/"
  description: "How far to trust a language model: uncertainty measured by a slow teacher, distilled into one pass"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
