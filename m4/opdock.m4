dnl OPD_REQUIRE_LIBRARY(PREFIX, LIBRARY, FUNCTION, HEADERS, DEBIAN-PACKAGE)
dnl For a library without a pkg-config file. Any one of HEADERS will do. Sets PREFIX_LIBS.
AC_DEFUN([OPD_REQUIRE_LIBRARY], [
  opd_found=no
  AC_CHECK_HEADERS([$4], [AC_CHECK_LIB([$2], [$3], [opd_found=yes])
                          break])
  AS_IF([test $opd_found = no], [AC_MSG_ERROR([lib$2 or its header is missing (Debian: $5)])])
  AC_SUBST([$1_LIBS], [-l$2])
])

dnl OPD_CHECK_ONEDNN
dnl Sets $no_onednn to the reason, unless oneDNN is there and new enough.
AC_DEFUN([OPD_CHECK_ONEDNN], [
  AC_MSG_CHECKING([the version of oneDNN])
  AC_COMPUTE_INT([opd_number], [100 * DNNL_VERSION_MAJOR + DNNL_VERSION_MINOR],
    [#include <dnnl.h>], [opd_number=0])
  opd_version=$((opd_number / 100)).$((opd_number % 100))
  test $opd_number != 0 || opd_version=none
  AC_MSG_RESULT([$opd_version])
  AS_IF([test $opd_version = none], [no_onednn="no oneDNN 2.6 or later (Debian: libdnnl-dev)"],
    [test $opd_number -lt 206], [no_onednn="oneDNN $opd_version is too old; 2.6 or later is needed"],
    [AC_CHECK_LIB([dnnl], [dnnl_version], [:],
       [no_onednn="oneDNN $opd_version's header is there, but libdnnl does not link"])])
])

dnl OPD_SEARCH_OPENBLAS
dnl For a system with no openblas.pc, such as Fedora, which calls the OpenMP flavour libopenblaso and
dnl keeps the header in a folder of its own. Sets OPENBLAS_CFLAGS and OPENBLAS_LIBS, or else $why_not.
AC_DEFUN([OPD_SEARCH_OPENBLAS], [
  AC_CHECK_DECL([openblas_get_parallel], [OPENBLAS_CFLAGS=-DCBLAS_IN_OWN_FOLDER],
    [AC_CHECK_DECL([openblas_get_config], [],
       [why_not="no OpenBLAS header (Debian: libopenblas-openmp-dev)"], [#include <cblas.h>])],
    [#include <openblas/cblas.h>])
  AC_CHECK_LIB([openblaso], [cblas_sgemm], [OPENBLAS_LIBS=-lopenblaso],
    [AC_CHECK_LIB([openblas], [cblas_sgemm], [OPENBLAS_LIBS=-lopenblas],
       [why_not="no OpenBLAS (Debian: libopenblas-openmp-dev)"])])
])

dnl OPD_SONAME(PREFIX, FUNCTION, WORD)
dnl For a library that is opened at run time. Sets PREFIX_SONAME to the library with WORD in its name
dnl that a program linked with PREFIX_LIBS would load, or else $why_not.
AC_DEFUN([OPD_SONAME], [
  opd_libs=$LIBS LIBS="$$1_LIBS $LIBS"
  AC_LINK_IFELSE([AC_LANG_CALL([], [$2])],
    [$1_SONAME=`$OBJDUMP -p conftest$EXEEXT | sed -n 's/^ *NEEDED  *//p' | grep $3 | head -n 1`])
  LIBS=$opd_libs
  test -n "$$1_SONAME" || why_not="$$1_LIBS gives no shared library with $2"
  AC_SUBST([$1_SONAME])
])

dnl OPD_PART(NAME, CONDITIONAL, WHAT, CHECK)
dnl Adds --enable-NAME and a row of the summary. CHECK sets $how, or $why_not if something is missing.
AC_DEFUN([OPD_PART], [
  AC_ARG_ENABLE(m4_translit([$1], [_], [-]),
    [AS_HELP_STRING([--disable-]m4_translit([$1], [_], [-]), [leave out $3])])
  how= why_not=
  AS_IF([test "$enable_$1" = no], [why_not="disabled"], [$4])
  AS_IF([test -z "$why_not"],
    [opd_row="yes  $how"],
    [test "$enable_$1" = yes], [AC_MSG_ERROR([cannot build $1: $why_not])],
    [opd_left_out=yes; opd_row="no   $why_not"])
  opd_summary="$opd_summary
`printf '  %-16s %s' $1 "$opd_row"`"
  AM_CONDITIONAL([$2], [test -z "$why_not"])
])

dnl OPD_BACKEND(NAME, CONDITIONAL, CHECK)
AC_DEFUN([OPD_BACKEND], [
  OPD_PART([$1], [$2], [the $1 backend], [$3])
  test -n "$why_not" || DEFAULT_BACKENDS="${DEFAULT_BACKENDS:+$DEFAULT_BACKENDS, }$1"
])

dnl OPD_RELATIVE(VARIABLE, FROM, TO)
dnl The way from one installed folder to another, which still holds when the prefix is moved.
AC_DEFUN([OPD_RELATIVE], [
  $1=`test "$prefix" != NONE || prefix=$ac_default_prefix
      test "$exec_prefix" != NONE || exec_prefix=$prefix
      eval "from=\"$$2\" to=\"$$3\""
      realpath -m -s --relative-to="$from" "$to"`
  AC_SUBST([$1])
])
