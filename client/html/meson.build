client_sources += files(
  'charts.c',
  'page.c',
)
client_sources += custom_target(
  'page_assets',
  input: ['page.html', 'page.css', 'page.js', 'timeline.js', 'heat.js', 'flame.js'],
  output: 'page_assets.c',
  command: [python, files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
