"""No command grows faster than its input: hard inputs against limits, and every command at 10x."""

from benches.growth.report import run

__all__ = ["run"]
