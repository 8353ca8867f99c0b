# The smallest tables of a Go program: main.outer, with main.inner inlined in its bytes 4 to 7, then
# padding, then main.next. The seeds in corpus/go_table/ come from it, with GO=18, 20 and 26:
#   as --defsym GO=20 -o seed.o go_seed.s && ld -s -n -e 0 -Ttext=0x1000 -o go-1.20 seed.o
	.text
text:	.fill 32, 1, 0xcc

	.section .gopclntab, "a"
header:	.long 0xfffffff0 - (GO >= 20)	# true is -1
	.byte 0, 0, 1, 8
	.quad 2, 1, 0, names - header, units - header, files - header, pcs - header, funcs - header
names:	.asciz "go:buildid"
outer:	.asciz "main.outer"
inner:	.asciz "main.inner"
next:	.asciz "main.next"
units:	.long 0
files:	.asciz "main.go"
pcs:	.byte 0
file:	.byte 2, 12, 0
lines:	.byte 22, 4, 20, 4, 17, 4, 0	# 10, 20, 11
calls:	.byte 0, 4, 2, 4, 1, 4, 0	# none, the first, none
funcs:	.long 0, first - funcs, 16, second - funcs, 32

	.macro function start, name, n_pc_tables, n_data
	.long \start, \name - names, 0, 0, 0, file - pcs, lines - pcs, \n_pc_tables, 0
	.if GO >= 20
	.long 9
	.endif
	.byte 0, 0, 0, \n_data
	.endm
first:	function 0, outer, 3, 4
	.long 0, 0, calls - pcs, -1, -1, -1, 0
second:	function 16, next, 0, 0
tree:	.if GO >= 20
	.long 0, inner - names, 8, 19
	.else
	.long -1, 0, 11, inner - names, 8
	.endif

	.if GO >= 26
	.section .go.module, "aw"
	.else
	.section .noptrdata, "aw"
	.endif
	.macro slice from, to
	.quad \from, \to - \from, \to - \from
	.endm
	.quad header
	slice names, units
	slice units, files
	slice files, pcs
	slice pcs, funcs
	slice funcs, tree
	.quad funcs, 3, 3, 0, text, text + 32, text, text + 32
	.rept 14 - 2 * (GO >= 20)
	.quad header
	.endr
	.quad tree
