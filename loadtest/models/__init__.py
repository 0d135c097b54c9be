"""The benchmark model families, each in any size. Importing one needs PyTorch."""
