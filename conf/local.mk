# An untouched copy of the ini file goes in pkgdatadir. The live one counts as unedited, and so
# may be replaced or removed, only while it equals that copy.
SHIPPED_INI = $(DESTDIR)$(pkgdatadir)/opdock.ini
LIVE_INI = $(DESTDIR)$(sysconfdir)/opdock.ini

noinst_DATA = conf/opdock.ini
EXTRA_DIST += conf/opdock.ini.in
CLEANFILES += conf/opdock.ini

conf/opdock.ini: conf/opdock.ini.in Makefile
	$(AM_V_GEN)$(MKDIR_P) conf && \
	sed 's/[@]DEFAULT_BACKENDS[@]/$(DEFAULT_BACKENDS)/' $(srcdir)/conf/opdock.ini.in >$@

install-data-local: conf/opdock.ini
	$(MKDIR_P) "$(DESTDIR)$(sysconfdir)" "$(DESTDIR)$(pkgdatadir)"
	@if test ! -L "$(LIVE_INI)" && \
	    { test ! -e "$(LIVE_INI)" || cmp -s "$(LIVE_INI)" "$(SHIPPED_INI)"; }; then \
	  echo "installing $(LIVE_INI)"; $(INSTALL_DATA) conf/opdock.ini "$(LIVE_INI)"; \
	else \
	  echo "keeping your $(LIVE_INI); the shipped file is $(SHIPPED_INI)"; \
	fi
	$(INSTALL_DATA) conf/opdock.ini "$(SHIPPED_INI)"

uninstall-local:
	if test ! -L "$(LIVE_INI)" && cmp -s "$(LIVE_INI)" "$(SHIPPED_INI)"; then rm "$(LIVE_INI)"; fi
	rm -f "$(SHIPPED_INI)"
