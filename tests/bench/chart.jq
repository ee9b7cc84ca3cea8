# An SVG chart of the ratios: a bar for each, from 1x on a logarithmic scale, and a mark at its target.
include "figures";
include "comparisons";

def bar_height: 20;
def top: 50;
def x: 490 + 85 * ([([., 0.1] | max), 300] | min | log10 + 1) | round;
def colour: {nats: "#0072b2", kafka: "#d55e00", gluster: "#009e73", valkey: "#cc79a7"}[.] // "#777777";

def text($x; $y; $anchor): @html "<text x=\"\($x)\" y=\"\($y)\" text-anchor=\"\($anchor)\">\(.)</text>";
def line($x; $from; $to; $style): "<path d=\"M\($x) \($from)V\($to)\" \($style)/>";

def bar($y):
  ([(.ratio, 1) | x] | sort) as [$left, $right]
  | (.name | text(10; $y + 13; "start")),
    (.side | side_name | text(480; $y + 13; "end")),
    "<rect x=\"\($left)\" y=\"\($y + 2)\" width=\"\($right - $left)\" height=\"14\" fill=\"\(.side.system | colour)\"/>",
    line(.target | x; $y; $y + 18; "stroke=\"black\" stroke-width=\"2\""),
    (([$right, (.target | x)] | max) as $edge | "\(.ratio | shown)x" | text($edge + 6; $y + 13; "start"));

# A heading, and the comparisons that have a target. Only the first of a workload bears its name.
def section($flush; $heading):
  [comparisons($flush) | select(.ratio and .target)] | select(length > 0)
  | {$heading}, (range(length) as $i | .[$i] + (if $i > 0 and .[$i].name == .[$i - 1].name then {name: ""} else {} end));

def draw($y): if .heading then "<g font-weight=\"bold\">\(.heading | text(10; $y + 15; "start"))</g>" else bar($y) end;

def chart:
  [section("synced"; "Default settings"), section("unsynced"; "flush.ms=1000")] as $bars
  | (top + ($bars | length) * bar_height) as $bottom
  | "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"850\" height=\"\($bottom + 10)\" font-family=\"sans-serif\" font-size=\"12\">",
    "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>",
    ("How many times better isrfs is than each peer. The black mark is the target." | text(10; 20; "start")),
    (0.1, 1, 10, 100 | x as $x | line($x; top - 4; $bottom; "stroke=\"#cccccc\""), ("\(.)x" | text($x; top - 8; "middle"))),
    ($bars | to_entries[] | (top + .key * bar_height) as $y | .value | draw($y)),
    "</svg>";
