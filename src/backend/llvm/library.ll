; The C functions of a standalone library, and the services of runtime/abi.hpp that they give the host
; routine. They are in LLVM's own language, so that exporting needs no C compiler. library.cpp fills
; in the words between dollar signs.

; A CPU's five services, then what they work with: the outputs, the workspace, the sizes, the pool, the threads.
%Call = type { [5 x ptr], ptr, ptr, ptr, ptr, i32 }
; One launch on a pool: the kernel, its arguments, the call, and the lowest status of a failure.
%Job = type { ptr, ptr, ptr, i32 }
; The start of plait_pool.
%Pool = type { ptr, i32 }

@$name$.weights = external hidden constant i8
@weight_offsets = private constant $weight_offsets$
@output_starts = private constant $output_starts$
@messages = private constant $messages$
@message_starts = private constant $message_starts$
; 1 once the CPU has passed.
@is_cpu_checked = internal global i32 0

declare hidden i32 @$name$.plait_entry(ptr, ptr, ptr)
declare hidden i32 @$name$.measure.plait_entry(ptr, ptr, ptr)

; Fills `integers` with the dims and the threads, and `sizes` as LibraryParts describes.
define internal i32 @measure(ptr %dims, i32 %threads, ptr %integers, ptr %sizes) nounwind {
  %buffers = alloca ptr
  %dims_bytes = mul i64 $dims$, 8
  %has_dims = icmp ne i64 %dims_bytes, 0
  %is_null = icmp eq ptr %dims, null
  %is_missing = and i1 %has_dims, %is_null
  br i1 %is_missing, label %missing, label %given
missing:
  ret i32 -1
given:
  call void @llvm.memcpy.p0.p0.i64(ptr %integers, ptr %dims, i64 %dims_bytes, i1 false)
  %last = getelementptr i64, ptr %integers, i64 $dims$
  %wide = sext i32 %threads to i64
  store i64 %wide, ptr %last
  store ptr %sizes, ptr %buffers
  %status = call i32 @$name$.measure.plait_entry(ptr %buffers, ptr %integers, ptr null)
  ret i32 %status
}

; The most for any count of threads: fewer may take larger blocks each.
define i64 @$name$_workspace_bytes(ptr %dims) nounwind {
start:
  %integers = alloca { [$dims$ x i64], i64 }
  %sizes = alloca [$sizes$ x i64]
  br label %try
try:
  %threads = phi i32 [ 1, %start ], [ %more, %fits ]
  %most = phi i64 [ 64, %start ], [ %new_most, %fits ]
  %status = call i32 @measure(ptr %dims, i32 %threads, ptr %integers, ptr %sizes)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %invalid, label %fits
fits:
  %end_place = getelementptr i64, ptr %sizes, i64 $slots$
  %bytes = load i64, ptr %end_place
  %new_most = call i64 @llvm.smax.i64(i64 %most, i64 %bytes)
  %more = add i32 %threads, 1
  %is_last = icmp eq i32 %threads, $most_threads$
  br i1 %is_last, label %done, label %try
done:
  ret i64 %new_most
invalid:
  ret i64 0
}

; Position 0 is the count of elements, and the extents follow.
define internal i64 @output_size(ptr %dims, i32 %output, i32 %position) nounwind {
  %integers = alloca { [$dims$ x i64], i64 }
  %sizes = alloca [$sizes$ x i64]
  %exists = icmp ult i32 %output, $outputs$
  br i1 %exists, label %find, label %invalid
find:
  %start_place = getelementptr i32, ptr @output_starts, i32 %output
  %end_place = getelementptr i32, ptr %start_place, i32 1
  %start = load i32, ptr %start_place
  %end = load i32, ptr %end_place
  %count = sub i32 %end, %start
  %has_position = icmp ult i32 %position, %count
  %status = call i32 @measure(ptr %dims, i32 1, ptr %integers, ptr %sizes)
  %measured = icmp eq i32 %status, 0
  %found = and i1 %has_position, %measured
  br i1 %found, label %read, label %invalid
read:
  %index = add i32 %start, %position
  %place = getelementptr i64, ptr %sizes, i32 %index
  %size = load i64, ptr %place
  ret i64 %size
invalid:
  ret i64 -1
}

define i64 @$name$_output_elements(ptr %dims, i32 %output) nounwind {
  %size = call i64 @output_size(ptr %dims, i32 %output, i32 0)
  ret i64 %size
}

define i64 @$name$_output_extent(ptr %dims, i32 %output, i32 %axis) nounwind {
  %is_negative = icmp slt i32 %axis, 0
  %next = add i32 %axis, 1
  %position = select i1 %is_negative, i32 -1, i32 %next
  %size = call i64 @output_size(ptr %dims, i32 %output, i32 %position)
  ret i64 %size
}

; The messages start with one for unknown codes, and go on from code -2.
define ptr @$name$_error_text(i32 %code) nounwind {
  %position = add i32 %code, 3
  %exists = icmp ult i32 %position, $message_count$
  %index = select i1 %exists, i32 %position, i32 0
  %place = getelementptr i32, ptr @message_starts, i32 %index
  %start = load i32, ptr %place
  %text = getelementptr i8, ptr @messages, i32 %start
  ret ptr %text
}

; A plait_task.
define internal void @run_task(ptr %job, i64 %task, i32 %worker) nounwind {
  %fields = load { ptr, ptr, ptr }, ptr %job
  %kernel = extractvalue { ptr, ptr, ptr } %fields, 0
  %arguments = extractvalue { ptr, ptr, ptr } %fields, 1
  %call = extractvalue { ptr, ptr, ptr } %fields, 2
  %wide = sext i32 %worker to i64
  %mode = call i64 @enter_default_mode()
  %status = call i32 %kernel(ptr %arguments, i64 %task, i64 %wide, ptr %call)
  call void @restore_mode(i64 %mode)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %report, label %done
report:
  %lowest = getelementptr %Job, ptr %job, i32 0, i32 3
  atomicrmw umin ptr %lowest, i32 %status monotonic
  br label %done
done:
  ret void
}

define internal i32 @launch(ptr %call, ptr %kernel, ptr %arguments, i64 %tasks, i32 %site) nounwind {
start:
  %job = alloca %Job
  %threads_place = getelementptr %Call, ptr %call, i32 0, i32 5
  %threads = load i32, ptr %threads_place
  %has_help = icmp sgt i32 %threads, 1
  %has_work = icmp sgt i64 %tasks, 1
  %shares = and i1 %has_help, %has_work
  br i1 %shares, label %share, label %next
share:
  %with_kernel = insertvalue %Job { ptr null, ptr null, ptr null, i32 -1 }, ptr %kernel, 0
  %with_arguments = insertvalue %Job %with_kernel, ptr %arguments, 1
  %fields = insertvalue %Job %with_arguments, ptr %call, 2
  store %Job %fields, ptr %job
  %pool_place = getelementptr %Call, ptr %call, i32 0, i32 4
  %pool = load ptr, ptr %pool_place
  %run = load ptr, ptr %pool
  call void %run(ptr %pool, i32 %threads, i64 %tasks, ptr @run_task, ptr %job)
  %lowest_place = getelementptr %Job, ptr %job, i32 0, i32 3
  %lowest = load i32, ptr %lowest_place
  %none_failed = icmp eq i32 %lowest, -1
  %outcome = select i1 %none_failed, i32 0, i32 %lowest
  ret i32 %outcome
next:
  %task = phi i64 [ 0, %start ], [ %following, %one ]
  %status = phi i32 [ 0, %start ], [ %own, %one ]
  %is_left = icmp slt i64 %task, %tasks
  %is_well = icmp eq i32 %status, 0
  %goes_on = and i1 %is_left, %is_well
  br i1 %goes_on, label %one, label %done
one:
  %own = call i32 %kernel(ptr %arguments, i64 %task, i64 0, ptr %call)
  %following = add i64 %task, 1
  br label %next
done:
  ret i32 %status
}

; An empty output may be null, which the host would take for a failure.
define internal ptr @allocate(ptr %call, i64 %bytes, i32 %output) nounwind {
  %outputs_place = getelementptr %Call, ptr %call, i32 0, i32 1
  %outputs = load ptr, ptr %outputs_place
  %place = getelementptr ptr, ptr %outputs, i32 %output
  %given = load ptr, ptr %place
  %is_empty = icmp eq i64 %bytes, 0
  %memory = select i1 %is_empty, ptr %call, ptr %given
  ret ptr %memory
}

define internal ptr @reserve(ptr %call, i64 %bytes, i64 %slot, i64 %kept) nounwind {
  %workspace_place = getelementptr %Call, ptr %call, i32 0, i32 2
  %workspace = load ptr, ptr %workspace_place
  %sizes_place = getelementptr %Call, ptr %call, i32 0, i32 3
  %sizes = load ptr, ptr %sizes_place
  %place = getelementptr i64, ptr %sizes, i64 %slot
  %offset = load i64, ptr %place
  %memory = getelementptr i8, ptr %workspace, i64 %offset
  ret ptr %memory
}

define internal i32 @go_on(ptr %call) nounwind {
  ret i32 0
}

; Asking a CPU can take microseconds in a virtual machine, so a pass is remembered.
define internal i1 @can_run_here() nounwind {
  %checked = load atomic i32, ptr @is_cpu_checked monotonic, align 4
  %is_known = icmp ne i32 %checked, 0
  br i1 %is_known, label %known, label %ask
known:
  ret i1 true
ask:
  %is_able = call i1 @has_features()
  %answer = zext i1 %is_able to i32
  store atomic i32 %answer, ptr @is_cpu_checked monotonic, align 4
  ret i1 %is_able
}

define internal i32 @threads_of(ptr %pool) nounwind {
  %is_null = icmp eq ptr %pool, null
  br i1 %is_null, label %alone, label %count
alone:
  ret i32 1
count:
  %place = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %offered = load i32, ptr %place
  %capped = call i32 @llvm.smin.i32(i32 %offered, i32 $most_threads$)
  %threads = call i32 @llvm.smax.i32(i32 %capped, i32 1)
  ret i32 %threads
}

; Puts the constants after the inputs, and `bound` after them.
define internal void @add_constants(ptr %buffers, ptr %bound) nounwind {
start:
  %first = getelementptr ptr, ptr %buffers, i64 $inputs$
  br label %next
next:
  %index = phi i64 [ 0, %start ], [ %following, %one ]
  %place = getelementptr ptr, ptr %first, i64 %index
  %is_left = icmp ult i64 %index, $constants$
  br i1 %is_left, label %one, label %done
one:
  %offset_place = getelementptr i64, ptr @weight_offsets, i64 %index
  %offset = load i64, ptr %offset_place
  %constant = getelementptr i8, ptr @$name$.weights, i64 %offset
  store ptr %constant, ptr %place
  %following = add i64 %index, 1
  br label %next
done:
  store ptr %bound, ptr %place
  ret void
}

; `arrays` has the inputs, the outputs and the workspace. None that has bytes may be null, and none
; that is written may overlap one before it.
define internal i1 @are_usable(ptr %arrays, ptr %sizes) nounwind {
start:
  %all_bytes = getelementptr i64, ptr %sizes, i64 $array_bytes$
  br label %next
next:
  %index = phi i64 [ 0, %start ], [ %following, %next_other ]
  %is_left = icmp ult i64 %index, $arrays$
  br i1 %is_left, label %one, label %usable
one:
  %following = add i64 %index, 1
  %place = getelementptr i64, ptr %arrays, i64 %index
  %bytes_place = getelementptr i64, ptr %all_bytes, i64 %index
  %first = load i64, ptr %place
  %bytes = load i64, ptr %bytes_place
  %end = add i64 %first, %bytes
  %is_input = icmp ult i64 %index, $inputs$
  %others = select i1 %is_input, i64 0, i64 %index
  %is_null = icmp eq i64 %first, 0
  %has_bytes = icmp ne i64 %bytes, 0
  %is_missing = and i1 %is_null, %has_bytes
  br i1 %is_missing, label %unusable, label %next_other
next_other:
  %other = phi i64 [ 0, %one ], [ %following_other, %compare ]
  %is_other_left = icmp ult i64 %other, %others
  br i1 %is_other_left, label %compare, label %next
compare:
  %following_other = add i64 %other, 1
  %other_place = getelementptr i64, ptr %arrays, i64 %other
  %other_bytes_place = getelementptr i64, ptr %all_bytes, i64 %other
  %other_first = load i64, ptr %other_place
  %other_bytes = load i64, ptr %other_bytes_place
  %other_end = add i64 %other_first, %other_bytes
  %shared_first = call i64 @llvm.umax.i64(i64 %first, i64 %other_first)
  %shared_end = call i64 @llvm.umin.i64(i64 %end, i64 %other_end)
  %is_shared = icmp ult i64 %shared_first, %shared_end
  br i1 %is_shared, label %unusable, label %next_other
usable:
  ret i1 true
unusable:
  ret i1 false
}

define i32 @$name$_run(ptr %dims, $parameters$ptr %workspace, ptr %pool) nounwind {
  %integers = alloca { [$dims$ x i64], i64 }
  %sizes = alloca [$sizes$ x i64]
  %buffers = alloca [$buffers$ x ptr]
  %outputs = alloca [$outputs$ x ptr]
  %arrays = alloca [$arrays$ x ptr]
  %bound = alloca [$bound_symbols$ x i64]
  %call = alloca %Call
  %can_run = call i1 @can_run_here()
  br i1 %can_run, label %check_dims, label %wrong_cpu
wrong_cpu:
  ret i32 -2
check_dims:
  %threads = call i32 @threads_of(ptr %pool)
  %verdict = call i32 @measure(ptr %dims, i32 %threads, ptr %integers, ptr %sizes)
  %dims_fit = icmp eq i32 %verdict, 0
  br i1 %dims_fit, label %check_workspace, label %wrong_dims
wrong_dims:
  ret i32 %verdict
check_workspace:
  %address = ptrtoint ptr %workspace to i64
  %excess = and i64 %address, 63
  %is_aligned = icmp eq i64 %excess, 0
  %is_given = icmp ne i64 %address, 0
  %is_usable = and i1 %is_aligned, %is_given
  br i1 %is_usable, label %check_arrays, label %wrong_pointer
check_arrays:
  $stores$
  %arrays_fit = call i1 @are_usable(ptr %arrays, ptr %sizes)
  br i1 %arrays_fit, label %run, label %wrong_pointer
wrong_pointer:
  ret i32 -1
run:
  call void @add_constants(ptr %buffers, ptr %bound)
  %services = insertvalue %Call zeroinitializer,
      [5 x ptr] [ptr @launch, ptr null, ptr @allocate, ptr @reserve, ptr @go_on], 0
  %with_outputs = insertvalue %Call %services, ptr %outputs, 1
  %with_workspace = insertvalue %Call %with_outputs, ptr %workspace, 2
  %with_sizes = insertvalue %Call %with_workspace, ptr %sizes, 3
  %with_pool = insertvalue %Call %with_sizes, ptr %pool, 4
  %fields = insertvalue %Call %with_pool, i32 %threads, 5
  store %Call %fields, ptr %call
  %mode = call i64 @enter_default_mode()
  %status = call i32 @$name$.plait_entry(ptr %buffers, ptr %integers, ptr %call)
  call void @restore_mode(i64 %mode)
  ret i32 %status
}
