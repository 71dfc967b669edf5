JQÁpb
Á