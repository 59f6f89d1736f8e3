"""General helpers. Nothing here is particular to Caffe."""
