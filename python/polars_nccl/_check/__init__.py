"""Why a job hung, failed or ran slowly."""
