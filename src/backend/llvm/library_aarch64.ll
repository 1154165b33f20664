; What library.ll needs of an AArch64.

declare i64 @getauxval(i64)

; As `DefaultFloatMode`. Gives the control register in the low half, and the status in the high one.
define internal i64 @enter_default_mode() nounwind {
  %control = call i64 @llvm.aarch64.get.fpcr()
  %status = call i64 @llvm.aarch64.get.fpsr()
  %high = shl i64 %status, 32
  call void @restore_mode(i64 %high)
  %state = or i64 %high, %control
  ret i64 %state
}

define internal void @restore_mode(i64 %state) nounwind {
  %status = lshr i64 %state, 32
  call void @llvm.aarch64.set.fpsr(i64 %status)
  %current = call i64 @llvm.aarch64.get.fpcr()
  %wanted = and i64 %state, 4294967295
  %differs = icmp ne i64 %current, %wanted
  br i1 %differs, label %write, label %done
write:
  call void @llvm.aarch64.set.fpcr(i64 %wanted)
  br label %done
done:
  ret void
}

; 16 is AT_HWCAP.
define internal i1 @has_features() nounwind {
  %present = call i64 @getauxval(i64 16)
  %needed = and i64 %present, $bits_0$
  %has_all = icmp eq i64 %needed, $bits_0$
  ret i1 %has_all
}
