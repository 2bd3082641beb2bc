"""The `anchors` strategy: groups grow a member at a time, each by one scan of a row."""
