"""Stage 4: read the queue, work out the edits that the desired state needs, and apply them."""
