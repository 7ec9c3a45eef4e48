"""From figures to pages: terminal, HTML, Markdown, CSV, plots and pictures."""
