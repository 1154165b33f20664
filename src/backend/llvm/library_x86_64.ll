; What library.ll needs of an x86-64.

; As `DefaultFloatMode`. Gives the state that it found.
define internal i64 @enter_default_mode() nounwind {
  %word = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %found = load i32, ptr %word
  %flags = and i32 %found, 63
  %wanted = or i32 %flags, 8064
  %wide = zext i32 %wanted to i64
  call void @restore_mode(i64 %wide)
  %state = zext i32 %found to i64
  ret i64 %state
}

define internal void @restore_mode(i64 %state) nounwind {
  %word = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %current = load i32, ptr %word
  %wanted = trunc i64 %state to i32
  %differs = icmp ne i32 %current, %wanted
  br i1 %differs, label %write, label %done
write:
  store i32 %wanted, ptr %word
  call void @llvm.x86.sse.ldmxcsr(ptr %word)
  br label %done
done:
  ret void
}

; Stores EAX, EBX and ECX at `registers`. CPUID has no intrinsic, and inline assembly would link
; LLVM's assembly parser into Plait, which takes 0.9 MB. So the prologue is this machine code:
;
;   mov r8, rdx;  mov r9, rbx;  mov eax, edi;  mov ecx, esi;  cpuid
;   mov [r8], eax;  mov [r8 + 4], ebx;  mov [r8 + 8], ecx;  mov rbx, r9
define internal void @cpuid(i32 %leaf, i32 %subleaf, ptr %registers) noinline nounwind
    prologue [26 x i8] c"\49\89\D0\49\89\D9\89\F8\89\F1\0F\A2\41\89\00\41\89\58\04\41\89\48\08\4C\89\CB" {
  ret void
}

; Gives those of `bits` that are clear in CPUID's register number `register`: EAX, EBX or ECX.
define internal i32 @missing(i32 %leaf, i32 %subleaf, i32 %register, i32 %bits) nounwind {
  %registers = alloca [3 x i32]
  %range = and i32 %leaf, -2147483648
  call void @cpuid(i32 %range, i32 0, ptr %registers)
  %last_leaf = load i32, ptr %registers
  %exists = icmp ule i32 %leaf, %last_leaf
  call void @cpuid(i32 %leaf, i32 %subleaf, ptr %registers)
  %place = getelementptr i32, ptr %registers, i32 %register
  %word = load i32, ptr %place
  %present = select i1 %exists, i32 %word, i32 0
  %absent = xor i32 %present, -1
  %lacking = and i32 %absent, %bits
  ret i32 %lacking
}

; The words are those of `FeatureBits`. XCR0 can be read only once the first has shown that it exists.
define internal i1 @has_features() nounwind "target-features"="+xsave" {
  %a = call i32 @missing(i32 1, i32 0, i32 2, i32 $bits_0$)
  %b = call i32 @missing(i32 7, i32 0, i32 1, i32 $bits_1$)
  %c = call i32 @missing(i32 7, i32 0, i32 2, i32 $bits_2$)
  %d = call i32 @missing(i32 7, i32 1, i32 0, i32 $bits_3$)
  %e = call i32 @missing(i32 -2147483647, i32 0, i32 2, i32 $bits_4$)
  %ab = or i32 %a, %b
  %abc = or i32 %ab, %c
  %abcd = or i32 %abc, %d
  %lacking = or i32 %abcd, %e
  %has_all = icmp eq i32 %lacking, 0
  %needs_saving = icmp ne i32 $bits_5$, 0
  %must_ask = and i1 %has_all, %needs_saving
  br i1 %must_ask, label %ask, label %done
ask:
  %xcr0 = call i64 @llvm.x86.xgetbv(i32 0)
  %saved = trunc i64 %xcr0 to i32
  %needed = and i32 %saved, $bits_5$
  %are_saved = icmp eq i32 %needed, $bits_5$
  ret i1 %are_saved
done:
  ret i1 %has_all
}
