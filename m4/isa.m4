dnl Automake wants a library, with its own list of sources and flags, for each way in which a file is
dnl compiled. These macros write those lines into plugins/builds.am whenever configure is generated.

dnl OPD_ISA(NAME, HOST-CPU-PATTERN, GROUPS, FLAGS)
dnl On such a host, compiles each group of files with FLAGS, and with NAME as VEC_ISA. The group
dnl dense_dot is plugins/local.mk's $(DENSE_DOT_FILES), with any $(DENSE_DOT_CFLAGS). Its library is
dnl added to $(DENSE_BUILDS).
AC_DEFUN([OPD_ISA], [
  AM_CONDITIONAL([ISA_$1], [AS_CASE([$host_cpu], [$2], [true], [false])])
  m4_foreach_w([opd_group], [$3], [m4_append([opd_builds], _OPD_ISA_LIBRARY([$1], [$4],
    opd_group, m4_toupper(opd_group), m4_toupper(m4_bpatsubst(opd_group, [_.*]))))])
])

m4_define([_OPD_ISA_LIBRARY], [[
if ISA_$1
$5_BUILDS += plugins/lib$3_$1.la
endif
plugins_lib$3_$1_la_SOURCES = $($4_FILES)
plugins_lib$3_$1_la_CFLAGS = $(AM_CFLAGS) $(VECTOR_CFLAGS) -DVEC_ISA=$1 $2 $($4_CFLAGS)
]])

dnl OPD_WRITE_BUILDS
dnl Follows the last OPD_ISA. A file that has not changed keeps its date, or make would loop.
AC_DEFUN([OPD_WRITE_BUILDS], [m4_syscmd([text=$(cat <<'END'
## Written by m4/isa.m4 from the table in configure.ac.]m4_defn([opd_builds])[END
)
test "$text" = "$(cat plugins/builds.am 2>/dev/null)" || echo "$text" >plugins/builds.am])])
