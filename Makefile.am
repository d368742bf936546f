# One make for the whole tree. Each folder adds its part in a local.mk.

ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -I$(top_srcdir)/include -D_GNU_SOURCE -DOPD_VERSION='"$(PACKAGE_VERSION)"'
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -Wall -Wextra $(WERROR_CFLAGS)

pkginclude_HEADERS = include/opdock/desc.h include/opdock/opdock.h include/opdock/ops.h \
	include/opdock/plugin.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = opdock.pc
cmakedir = $(libdir)/cmake/opdock
cmake_DATA = conf/opdock-config.cmake conf/opdock-config-version.cmake
dist_doc_DATA = README.md CHANGELOG.md LICENSE $(MANUAL)
MANUAL = docs/api.md docs/architecture.md docs/backends.md docs/builder.md docs/building.md \
	docs/check.md docs/cli.md docs/configuration.md docs/models.md docs/opencl.md \
	docs/operators.md docs/performance.md docs/plugins.md docs/precision.md docs/provider.md \
	docs/python.md docs/pytorch.md docs/quantization.md docs/tutorial.md
examplesdir = $(docdir)/examples
dist_examples_DATA = examples/first_convolution.c examples/get_resnet18.py examples/onnxruntime.c \
	examples/train.c examples/train_ddp.py
pluginexampledir = $(examplesdir)/plugin
dist_pluginexample_DATA = examples/plugin/Makefile examples/plugin/pointwise.c
operatorexampledir = $(examplesdir)/operator
dist_operatorexample_DATA = examples/operator/Makefile examples/operator/snake.c
fusionexampledir = $(examplesdir)/fusion
dist_fusionexample_DATA = examples/fusion/Makefile examples/fusion/gated.c

EXTRA_DIST = quickstart scripts/check-python scripts/install-packages scripts/layers.py
CLEANFILES =
# The lists of sources leave the headers out, so the tarball gets every one that it finds.
dist-hook:
	cd $(srcdir) && find $(SOURCE_FOLDERS) -name '*.h' ! -name '*.pb-c.h' \
	    -exec cp --parents {} '$(abs_top_builddir)/$(distdir)' \;
	rm -rf $(distdir)/python/opdock/prefix $(distdir)/python/opdock/*.so \
	    `find $(distdir) -name __pycache__`
SOURCE_FOLDERS = bench cli conformance core graph ops plugins provider runtime tests util
EXTRA_PROGRAMS =
noinst_LTLIBRARIES =
pkglib_LTLIBRARIES =

include util/local.mk
include ops/local.mk
include runtime/local.mk
include core/local.mk
include plugins/local.mk
include graph/local.mk
include provider/local.mk
include conformance/local.mk
include cli/local.mk
include conf/local.mk
include bench/local.mk
include tests/local.mk
include python/local.mk
