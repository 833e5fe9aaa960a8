"""What the dumps of PyTorch's flight recorder show.

`reducer` keeps a `Dump` of each file, and `recording` puts a job's dumps together. `mismatches`
then compares their calls, and `standstill` follows who waits for whom.
"""
