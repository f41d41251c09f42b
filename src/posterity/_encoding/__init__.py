"""From a frame or arrays to rows: the one record that models, methods and scores take."""
