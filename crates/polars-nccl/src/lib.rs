//! Python bindings and Polars expression plugins of polars-nccl
