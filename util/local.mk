UTIL_FILES = util/arena.c util/error.c util/heap.c util/label.c util/list.c
