//! Scans folders of NCCL result files in parallel and archives them as Parquet
