"""Print the rows that the benchmarks have recorded as one table, the latest of each."""

import pandas as pd
from harness import ROWS

rows = pd.read_json(ROWS, lines=True).drop_duplicates(["feature", "interface", "input", "peer"], keep="last")
print(
    "| Feature | Interface | Input | Seconds | Peer | Its seconds | Times as fast | Floor |\n"
    + "|---" * 8
    + "|"
)
for feature, interface, given, seconds, peer, theirs, floor in rows.itertuples(index=False):
    against = (f"{theirs:.3g}", f"{theirs / seconds:.1f}") if pd.notna(theirs) else ("", "")
    cells = (
        feature,
        interface,
        given,
        f"{seconds:.3g}",
        peer,
        *against,
        f"{floor:.3g}" if pd.notna(floor) else "",
    )
    print(f"| {' | '.join(cells)} |")
