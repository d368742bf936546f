AC_INIT([opdock], [0.1.0])
AC_CONFIG_SRCDIR([include/opdock/opdock.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])

dnl Autoconf removes "core" dumps after every check, and rm would complain of our folder each time.
rm () {
  for opd_arg; do
    shift
    test "$opd_arg" = core || set -- "$@" "$opd_arg"
  done
  command rm "$@"
}

AM_INIT_AUTOMAKE([1.14 foreign subdir-objects no-define -Wall -Wno-extra-portability])
AM_SILENT_RULES([yes])
AC_CANONICAL_HOST

AC_PROG_CC
AC_PROG_AWK
AC_PROG_LN_S
LT_INIT([disable-static])
m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([install pkg-config, then run autoreconf again])])
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

dnl ---- The core ----

OPD_REQUIRE_LIBRARY([LTDL], [ltdl], [lt_dlopenadvise], [ltdl.h], [libltdl-dev])
OPD_REQUIRE_LIBRARY([INIPARSER], [iniparser], [iniparser_load],
  [iniparser/iniparser.h iniparser.h], [libiniparser-dev])
AC_SEARCH_LIBS([dladdr], [dl])
dnl Its functions are compiled in, so nothing is linked.
AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([xxhash.h is missing (Debian: libxxhash-dev)])])
OPD_REQUIRE_LIBRARY([JANSSON], [jansson], [json_dumpf], [jansson.h], [libjansson-dev])

dnl ---- Instruction sets. plugins/common/simd/isa.h picks one of these builds at run time. ----

m4_define([opd_vector], [common_vector dense_vector depthwise_vector tensor_vector])
m4_define([opd_dot], [dense_dot dense_words depthwise_dot])
m4_define([opd_avx2], [-mavx2 -mfma])
m4_define([opd_avx512], [-mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma])
OPD_ISA([baseline],     [*],        opd_vector,   [])
OPD_ISA([avx2],         [x86_64],   opd_vector,   opd_avx2)
OPD_ISA([avx512],       [x86_64],   opd_vector,   opd_avx512)
OPD_ISA([avx2_vnni],    [x86_64],   opd_dot,      opd_avx2 [-DDOT_BYTES])
OPD_ISA([avx512_vnni],  [x86_64],   opd_dot,      opd_avx512 [-DDOT_BYTES])
OPD_ISA([neon_dot],     [aarch64*], opd_dot,      [-march=armv8.2-a+dotprod -DDOT_BYTES])
OPD_ISA([avx2_reduced], [x86_64],   [dense_dot],  opd_avx2 [-DDOT_BYTES -DDOT_REDUCED_RANGE])
OPD_ISA([amx],          [x86_64],   [dense_amx],  opd_avx512)
OPD_ISA([neon_mmla],    [aarch64*], [dense_mmla], [])
OPD_ISA([avx512_bf16],  [x86_64],   [dense_bf16], opd_avx512)
dnl No plan chooses emulated bf16 unless it is named, so it need not be fast.
OPD_ISA([baseline],     [*],        [dense_bf16], [-DUNSPECIALIZED])
OPD_WRITE_BUILDS
AS_CASE([$host_cpu],
  [x86_64], [vector_code="baseline, avx2, avx512"],
  [aarch64], [vector_code="neon"],
  [vector_code="baseline"])
dnl At -O2, GCC vectorizes no loop that needs a remainder; naming the option lifts that.
AC_SUBST([VECTOR_CFLAGS], [-ftree-vectorize])

dnl ---- OpenMP, for the backends whose libraries use it ----

AC_OPENMP
AS_IF([test "$enable_openmp" = no || test "$ac_cv_prog_c_openmp" = unsupported],
  [no_openmp="no OpenMP (with clang, Debian: libomp-dev)"])

dnl ---- oneDNN, for a backend and as the benchmarks' peer ----

AC_ARG_WITH([onednn], [AS_HELP_STRING([--with-onednn=PREFIX], [where oneDNN 2.6 or 3.x is])])
AS_CASE([$with_onednn],
  [/*], [ONEDNN_CPPFLAGS=-I$with_onednn/include
         ONEDNN_LDFLAGS="-L$with_onednn/lib -Wl,-rpath,$with_onednn/lib"],
  [no], [no_onednn=disabled],
  [''|yes], [with_onednn=],
  [AC_MSG_ERROR([--with-onednn takes an absolute path])])
AC_SUBST([ONEDNN_CPPFLAGS])
AC_SUBST([ONEDNN_LDFLAGS])
opd_cppflags=$CPPFLAGS opd_ldflags=$LDFLAGS
CPPFLAGS="$CPPFLAGS $ONEDNN_CPPFLAGS" LDFLAGS="$LDFLAGS $ONEDNN_LDFLAGS"
AS_IF([test -z "$no_onednn"], [OPD_CHECK_ONEDNN])
test -z "$no_openmp" || no_onednn=$no_openmp
CPPFLAGS=$opd_cppflags LDFLAGS=$opd_ldflags

dnl ---- Backends, in their default order ----

OPD_BACKEND([dense_simd], [DENSE_SIMD], [how=$vector_code])
OPD_BACKEND([depthwise_simd], [DEPTHWISE_SIMD], [how=$vector_code])
OPD_BACKEND([tensor_simd], [TENSOR_SIMD], [how=$vector_code])
OPD_BACKEND([mkldnn], [MKLDNN], [how="oneDNN${with_onednn:+ in $with_onednn}" why_not=$no_onednn])
OPD_BACKEND([gemm_cpu], [GEMM_CPU],
  [PKG_CHECK_MODULES([OPENBLAS], [openblas], [:], [OPD_SEARCH_OPENBLAS])
   test -z "$no_openmp" || why_not=$no_openmp
   AS_IF([test -z "$why_not"], [how="OpenBLAS"
     OPD_SONAME([OPENBLAS], [cblas_sgemm], [blas])])])
OPD_BACKEND([reference], [REFERENCE], [how="plain loops"])
AC_SUBST([DEFAULT_BACKENDS])

dnl Starting OpenCL takes time and signal handlers, so this one waits to be asked for.
opd_defaults=$DEFAULT_BACKENDS
OPD_BACKEND([opencl_image], [OPENCL_IMAGE],
  [PKG_CHECK_MODULES([OPENCL], [OpenCL], [how="OpenCL; enable it in opdock.ini"],
    [why_not="pkg-config finds no OpenCL (Debian: ocl-icd-opencl-dev)"])])
DEFAULT_BACKENDS=$opd_defaults

dnl ---- Whole networks, and the pictures that the command can feed them ----

AC_ARG_VAR([ONNX_PROTO], [the path of onnx.proto])
AC_PATH_PROG([PROTOC_C], [protoc-c])
for opd_folder in /usr/local /usr; do
  test -z "$ONNX_PROTO" && test -f $opd_folder/include/onnx/onnx.proto &&
    ONNX_PROTO=$opd_folder/include/onnx/onnx.proto
done
OPD_PART([graph], [GRAPH], [libopdock-graph, which runs ONNX models],
  [PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c], [how="ONNX models"],
     [why_not="pkg-config finds no libprotobuf-c (Debian: libprotobuf-c-dev)"])
   test -n "$PROTOC_C" || why_not="no protoc-c (Debian: protobuf-c-compiler)"
   test -f "$ONNX_PROTO" || why_not="no onnx.proto (Debian: libonnx-dev)"])
OPD_PART([images], [IMAGES], [PNG and JPEG inputs],
  [PKG_CHECK_MODULES([IMAGE], [libpng libjpeg libexif], [how="PNG and JPEG"],
     [why_not="pkg-config lacks one of them (Debian: libpng-dev, libjpeg-dev, libexif-dev)"])])

dnl ---- Tests and benchmarks ----

PKG_CHECK_MODULES([CRITERION], [criterion], [tests="yes  Criterion"],
  [tests="no   pkg-config finds no criterion (Debian: libcriterion-dev)"])
AS_CASE([$tests:$opd_left_out], [yes*:?*], [tests="no   they need every part"])
AM_CONDITIONAL([TESTS_POSSIBLE], [test "${tests%% *}" = yes])
AC_SUBST([TESTS_STATUS], [$tests])

AS_IF([test -z "$no_onednn"], [peer="yes  oneDNN"], [peer="no   $no_onednn"])
AM_CONDITIONAL([ONEDNN], [test "${peer%% *}" = yes])
AC_ARG_VAR([OTHER_ONEDNN], [prefix of a second oneDNN, for the tests and benchmarks to use as well])
AM_CONDITIONAL([HAVE_OTHER_ONEDNN], [test -n "$OTHER_ONEDNN"])

dnl ---- An install that can be moved ----

OPD_RELATIVE([SYSCONFDIR_FROM_LIBDIR], [libdir], [sysconfdir])
OPD_RELATIVE([INCLUDEDIR_FROM_LIBDIR], [libdir], [includedir])
OPD_RELATIVE([LIBDIR_FROM_BINDIR], [bindir], [libdir])

dnl Under a prefix that ld.so does not search, programs need a run path to the libraries.
AS_CASE([$prefix], [/usr], [],
  [PC_RPATH='-Wl,-rpath,${libdir}'
   PROGRAM_RPATH="-Wl,-rpath,'\$\$ORIGIN/$LIBDIR_FROM_BINDIR'"
   LIBRARY_RPATH="-Wl,-rpath,'\$\$ORIGIN'"])
AC_SUBST([PC_RPATH])
AC_SUBST([PROGRAM_RPATH])
AC_SUBST([LIBRARY_RPATH])

AC_CONFIG_FILES([Makefile opdock.pc:conf/opdock.pc.in opdock-graph.pc:conf/opdock-graph.pc.in
  conf/opdock-config.cmake conf/opdock-config-version.cmake])
AC_OUTPUT

cat <<END

opdock $PACKAGE_VERSION, to be installed under $prefix
$opd_summary
  make check       $tests
  make bench peer  $peer

END
