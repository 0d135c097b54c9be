import os

# gRPC would send even loopback traffic to a proxy that the environment names.
os.environ["no_grpc_proxy"] = "127.0.0.1,127.0.0.11,127.0.0.12,127.0.0.13"  # noqa: SIM112
