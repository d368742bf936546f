# A backend is named after its file. To use it, add that name to `enable` in opdock.ini.
NAME = gated
CFLAGS = -O2 -Wall -Wextra
PLUGINDIR = $(shell pkg-config --variable=plugindir opdock)

$(NAME).so: $(NAME).c
	$(CC) $(CPPFLAGS) $(CFLAGS) $(shell pkg-config --cflags opdock) \
		-shared -fPIC -fvisibility=hidden $(LDFLAGS) -Wl,-z,defs -o $@ $^ -lm

check: $(NAME).so
	$(shell pkg-config --variable=command opdock) check ./$<

install: $(NAME).so
	install -D -m 755 $< "$(DESTDIR)$(PLUGINDIR)/$<"

clean:
	rm -f $(NAME).so

.PHONY: check install clean
