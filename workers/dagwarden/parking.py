"""The job attributes that park a failed job until it is refunded or charged."""
