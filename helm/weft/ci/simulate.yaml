simulate: tree-648
