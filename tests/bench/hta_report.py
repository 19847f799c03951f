"""What HolisticTraceAnalysis does for the figures that `gputap report` gives. Prints the collectives that it read.

usage: hta_report.py FOLDER
"""

import collections
import json
import sys

from hta.configs.parser_config import AVAILABLE_ARGS, ParserConfig
from hta.trace_analysis import TraceAnalysis

if "--labels" in sys.argv:
    config = ParserConfig.get_default_cfg()
    config.add_args([spec for name, spec in AVAILABLE_ARGS.items() if name.startswith("nccl::")])
    ParserConfig.set_default_cfg(config)
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
if "--labels" in sys.argv:
    events = next(iter(analysis.t.traces.values()))
    kernels = events[(events.stream != -1) & (events.collective_name != "")]
    columns = ("collective_name", "in_msg_nelems", "msg_dtype", "group_size")
    rows = zip(*(kernels[column] for column in columns), strict=True)
    print(json.dumps(collections.Counter(" ".join(map(str, row)) for row in rows)))
