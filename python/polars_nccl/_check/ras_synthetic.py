"""The synthetic RAS reports of the rules' examples, without the lines that play no part."""

_START = "Communicators... (0.00s)\n  0  1  3  1  3  3  RUNNING  {}\n"
_RANK_2 = "GPU 0 managed by process 102 on node 10.0.0.2"

WITH_LAG = f"""{_START.format("MISMATCH")}#0-0 (0000000000000abc) MISMATCH
  Communicator ranks have different AllReduce operation counts
  2 ranks have launched up to operation 5
  Rank 2 has launched up to operation 4 -- {_RANK_2}
"""
WITH_OTHER_CALL = f"""{WITH_LAG}  Communicator ranks have different Broadcast operation counts
  2 ranks have not launched any operations
  Rank 2 has launched up to operation 1 -- {_RANK_2}
"""
WITH_DEAD_PROCESS = f"""{_START.format("INCOMPLETE")}DEAD
  1 job process is considered dead (unreachable via the RAS network)
  Process 102 on node 10.0.0.2 managing GPU 0
#0-0 (0000000000000abc) INCOMPLETE
  Missing communicator data from 1 rank
  Rank 2 -- {_RANK_2}
"""
WITH_ERROR = f"""{_START.format("ERROR")}#0-0 (0000000000000abc) ERROR
  Asynchronous error on 1 rank
  Rank 2 reported System error -- {_RANK_2}
"""
