"""The look of every page."""

SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#6b6b6b")

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; margin: 0 auto; max-width: 74em;
  padding: 1.5em 1.2em 4em; }
h1 { font-size: 1.7em; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.2em; margin: 2.2em 0 0; }
h3 { font-size: 1em; margin: 1.4em 0 .5em; }
p { margin: .3em 0 .9em; }
.quiet, small { color: #5a6575; }
small { font-size: .82em; font-weight: 400; }
.caution { background: #fff3e0; border-left: 4px solid #d55e00; padding: .6em .9em; overflow-wrap: anywhere; }
summary { cursor: pointer; margin: .6em 0; }
li { overflow-wrap: anywhere; }
.cards { display: grid; grid-template-columns: repeat(6, 1fr); gap: .7em; margin: 1.2em 0; }
.cards div { background: #f3f6f9; border-radius: 8px; padding: .7em .9em; }
.cards b { display: block; font-size: 1.9em; line-height: 1.2; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
td, th { border-bottom: 1px solid #e2e7ed; padding: .3em .5em; text-align: right; white-space: nowrap;
  vertical-align: top; }
th { vertical-align: bottom; white-space: normal; }
td:first-child, th:first-child { text-align: left; white-space: normal; min-width: 9em; overflow-wrap: anywhere; }
td small, th small, .line { display: block; }
.family td { background: #f3f6f9; font-weight: 600; }
.better { color: #00704f; font-weight: 600; } .worse { color: #b34700; font-weight: 600; }
.swatch { display: inline-block; width: .75em; height: .75em; border-radius: 50%; margin-right: .35em; }
.key { margin-right: 1.1em; white-space: nowrap; }
figure { margin: 0; min-width: 0; }
figcaption { font-size: .88em; overflow-wrap: anywhere; }
figcaption small { display: block; font-size: .92em; }
svg { display: block; width: 100%; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26em, 100%), 1fr)); gap: 1em 2em; }
.charts figcaption { font-size: .95em; }
svg text { font-size: 12px; fill: #48525f; }
.rule { stroke: #e2e7ed; } .guide { stroke: #5a6575; stroke-dasharray: 4 3; }
.tiles { display: grid; grid-template-columns: repeat(4, 1fr); gap: 1em .7em; }
@media (max-width: 66em) { .cards { grid-template-columns: repeat(3, 1fr); } }
@media (max-width: 40em) { .cards, .tiles { grid-template-columns: 1fr 1fr; } }
.tile { background: #14181e; border-radius: 5px; margin-bottom: .3em; }
.tile path { fill: none; stroke-linejoin: round; stroke-linecap: round; vector-effect: non-scaling-stroke; }
.grid { display: grid; gap: .1em .5em; }
.grid > p { grid-column: 1 / -1; margin: .8em 0 .1em; overflow-wrap: anywhere; }
.defs { position: absolute; width: 0; height: 0; }
@media print { figure, tr { break-inside: avoid; } }
"""
