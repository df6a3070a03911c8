# make install | uninstall   with PREFIX, LIBDIR and DESTDIR
# make deb | rpm             a package in build/packages, for the Slurm release of SLURM_TREE

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
PLUGIN_FILES := priority_balanced.so sched_balanced.so libslurm_balanced.so as-backfill/sched_backfill.so
BUILT := $(TARGET)/release/splan $(addprefix $(BALANCED_PLUGINS)/,$(PLUGIN_FILES))
STAGE := build/packages/root

.PHONY: install uninstall deb rpm

# Only what is missing is built, so that `sudo make install` needs no Rust.
$(BUILT):
	$(MAKE) all

# install replaces each file, so a running slurmctld keeps the ones that it has loaded.
install: $(BUILT)
	install -D -m 755 '$(TARGET)/release/splan' '$(DESTDIR)$(PREFIX)/bin/splan'
	for file in $(PLUGIN_FILES); do \
		install -D -m 644 '$(BALANCED_PLUGINS)'/$$file '$(DESTDIR)$(LIBDIR)'/slurm-balanced/$$file || exit; \
	done
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/doc/slurm-balanced' README.md LICENSE
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/doc/slurm-balanced/docs' $(wildcard docs/*.*)
	umask 022 && '$(TARGET)/release/splan' manual '$(DESTDIR)$(PREFIX)/share'

uninstall:
	rm -rf '$(DESTDIR)$(LIBDIR)/slurm-balanced' '$(DESTDIR)$(PREFIX)/share/doc/slurm-balanced'
	rm -f '$(DESTDIR)$(PREFIX)/bin/splan' '$(DESTDIR)$(PREFIX)/share/man/man1/splan.1' \
		'$(DESTDIR)$(PREFIX)/share/man/man1'/splan-*.1 \
		'$(DESTDIR)$(PREFIX)/share/bash-completion/completions/splan' \
		'$(DESTDIR)$(PREFIX)/share/zsh/site-functions/_splan' \
		'$(DESTDIR)$(PREFIX)/share/fish/vendor_completions.d/splan.fish'

deb rpm: all
	rm -rf $(STAGE)
	$(MAKE) install DESTDIR=$(STAGE) PREFIX=/usr LIBDIR=/usr/lib
	packaging/package.sh $@ $(STAGE) '$(SLURM_VERSION)' build/packages
	rm -rf $(STAGE)
