"""PyTorch modules. Imported only when one is given."""
