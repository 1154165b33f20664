; Do not edit: `make pool` wrote this from pool.c and its headers (be8dd4f3d302c72a).
source_filename = "pool.c"
target datalayout = "e-m:e-i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128-Fn32"
target triple = "aarch64-unknown-linux-gnu"
%struct.cpu_set_t = type { [16 x i64] }
%struct.plait_worker_ = type { [128 x i8], i64, ptr, i64, %struct.plait_monitor_ }
%struct.plait_monitor_ = type { %union.pthread_mutex_t, %union.pthread_cond_t }
%union.pthread_mutex_t = type { %struct.__pthread_mutex_s, [8 x i8] }
%struct.__pthread_mutex_s = type { i32, i32, i32, i32, i32, i32, %struct.__pthread_internal_list }
%struct.__pthread_internal_list = type { ptr, ptr }
%union.pthread_cond_t = type { %struct.__pthread_cond_s }
%struct.__pthread_cond_s = type { %union.__atomic_wide_counter, %union.__atomic_wide_counter, [2 x i32], [2 x i32], i32, i32, [2 x i32] }
%union.__atomic_wide_counter = type { i64 }
%struct.plait_seat_ = type { ptr, ptr, i64, i64, i64, i64, i32, i32, i32, [68 x i8] }
define weak ptr @plait_pool_create(i32 noundef %0) local_unnamed_addr #0 {
  %2 = alloca %struct.cpu_set_t, align 8
  %3 = icmp sgt i32 %0, 0
  br i1 %3, label %4, label %61
4:
  %5 = tail call noalias dereferenceable_or_null(192) ptr @calloc(i64 noundef 1, i64 noundef 192) #11
  %6 = icmp eq ptr %5, null
  br i1 %6, label %61, label %7
7:
  call void @llvm.lifetime.start.p0(i64 128, ptr nonnull %2) #12
  %8 = call i32 @sched_getaffinity(i32 noundef 0, i64 noundef 128, ptr noundef nonnull %2) #13
  %9 = icmp eq i32 %8, 0
  br i1 %9, label %10, label %12
10:
  %11 = call i32 @__sched_cpucount(i64 noundef 128, ptr noundef nonnull %2) #13
  br label %12
12:
  %13 = phi i32 [ %11, %10 ], [ %0, %7 ]
  call void @llvm.lifetime.end.p0(i64 128, ptr nonnull %2) #12
  %14 = getelementptr inbounds i8, ptr %5, i64 12
  store i32 %13, ptr %14, align 4
  %15 = getelementptr inbounds i8, ptr %5, i64 16
  store ptr @plait_serve_, ptr %15, align 8
  %16 = call i32 @getpid() #13
  %17 = getelementptr inbounds i8, ptr %5, i64 184
  store i32 %16, ptr %17, align 8
  %18 = getelementptr inbounds i8, ptr %5, i64 160
  store ptr @share, ptr %18, align 8
  %19 = call i32 @llvm.smin.i32(i32 %13, i32 %0)
  %20 = getelementptr inbounds i8, ptr %5, i64 168
  store i32 %19, ptr %20, align 8
  %21 = getelementptr inbounds i8, ptr %5, i64 176
  store ptr %5, ptr %21, align 8
  %22 = sext i32 %19 to i64
  %23 = call noalias ptr @calloc(i64 noundef %22, i64 noundef 248) #11
  store ptr %23, ptr %5, align 8
  %24 = icmp eq ptr %23, null
  %25 = add nsw i32 %19, -1
  %26 = select i1 %24, i32 0, i32 %25
  %27 = getelementptr inbounds i8, ptr %5, i64 8
  store i32 %26, ptr %27, align 8
  br i1 %24, label %60, label %28
28:
  %29 = phi i64 [ %59, %54 ], [ 0, %12 ]
  %30 = load i32, ptr %27, align 8
  %31 = sext i32 %30 to i64
  %32 = icmp slt i64 %29, %31
  br i1 %32, label %33, label %61
33:
  %34 = load ptr, ptr %5, align 8
  %35 = getelementptr inbounds %struct.plait_worker_, ptr %34, i64 %29
  %36 = getelementptr inbounds i8, ptr %35, i64 128
  %37 = cmpxchg ptr %36, i64 0, i64 3 acq_rel acquire, align 8
  %38 = extractvalue { i64, i1 } %37, 1
  br i1 %38, label %39, label %54
39:
  %40 = getelementptr inbounds i8, ptr %35, i64 136
  store ptr %5, ptr %40, align 8
  %41 = getelementptr inbounds i8, ptr %35, i64 152
  %42 = call i32 @pthread_mutex_init(ptr noundef nonnull %41, ptr noundef null) #13
  %43 = getelementptr inbounds i8, ptr %35, i64 200
  %44 = call i32 @pthread_cond_init(ptr noundef nonnull %43, ptr noundef null) #13
  %45 = call i32 @pthread_mutex_lock(ptr noundef nonnull %41) #13
  %46 = getelementptr inbounds i8, ptr %35, i64 144
  %47 = load ptr, ptr %15, align 8
  %48 = call i32 @pthread_create(ptr noundef nonnull %46, ptr noundef null, ptr noundef %47, ptr noundef %35) #13
  %49 = icmp eq i32 %48, 0
  br i1 %49, label %50, label %52
50:
  %51 = cmpxchg ptr %36, i64 3, i64 1 acq_rel acquire, align 8
  br label %52
52:
  %53 = call i32 @pthread_mutex_unlock(ptr noundef nonnull %41) #13
  br label %54
54:
  %55 = load ptr, ptr %5, align 8
  %56 = getelementptr inbounds %struct.plait_worker_, ptr %55, i64 %29, i32 1
  %57 = load atomic i64, ptr %56 acquire, align 8
  %58 = icmp eq i64 %57, 3
  %59 = add nuw nsw i64 %29, 1
  br i1 %58, label %60, label %28
60:
  call fastcc void @destroy(ptr noundef nonnull %5) #14
  br label %61
61:
  %62 = phi ptr [ null, %4 ], [ null, %60 ], [ null, %1 ], [ %18, %28 ]
  ret ptr %62
}
declare void @llvm.lifetime.start.p0(i64 immarg, ptr nocapture) #1
declare noalias noundef ptr @calloc(i64 noundef, i64 noundef) local_unnamed_addr #2
define internal noalias noundef ptr @plait_serve_(ptr noundef %0) #3 {
  %2 = getelementptr inbounds i8, ptr %0, i64 152
  %3 = tail call i32 @pthread_mutex_lock(ptr noundef nonnull %2) #13
  %4 = tail call i32 @pthread_mutex_unlock(ptr noundef nonnull %2) #13
  %5 = getelementptr inbounds i8, ptr %0, i64 128
  %6 = getelementptr inbounds i8, ptr %0, i64 136
  %7 = ptrtoint ptr %0 to i64
  %8 = getelementptr inbounds i8, ptr %0, i64 200
  br label %9
9:
  %10 = load atomic i64, ptr %5 acquire, align 8
  switch i64 %10, label %67 [
    i64 3, label %11
    i64 1, label %12
  ]
11:
  ret ptr null
12:
  %13 = load ptr, ptr %6, align 8
  %14 = getelementptr inbounds i8, ptr %13, i64 24
  %15 = load atomic i32, ptr %14 monotonic, align 8
  %16 = tail call i32 @llvm.smax.i32(i32 %15, i32 0)
  %17 = getelementptr inbounds i8, ptr %13, i64 12
  %18 = load atomic i32, ptr %17 monotonic, align 4
  %19 = xor i32 %16, -1
  %20 = add i32 %18, %19
  %21 = icmp slt i32 %20, 0
  br i1 %21, label %26, label %22
22:
  %23 = getelementptr inbounds i8, ptr %13, i64 8
  %24 = load i32, ptr %23, align 8
  %25 = tail call i32 @llvm.smin.i32(i32 %20, i32 %24)
  br label %26
26:
  %27 = phi i32 [ 0, %12 ], [ %25, %22 ]
  %28 = icmp slt i32 %15, 1
  br i1 %28, label %33, label %29
29:
  %30 = add nsw i32 %27, %16
  %31 = add nuw nsw i32 %16, 1
  %32 = sdiv i32 %30, %31
  br label %33
33:
  %34 = phi i32 [ %32, %29 ], [ %27, %26 ]
  %35 = load ptr, ptr %13, align 8
  %36 = ptrtoint ptr %35 to i64
  %37 = sub i64 %7, %36
  %38 = sdiv exact i64 %37, 248
  %39 = sext i32 %27 to i64
  %40 = icmp slt i64 %38, %39
  %41 = icmp sgt i32 %34, 0
  %42 = select i1 %40, i1 %41, i1 false
  br i1 %42, label %43, label %54
43:
  %44 = phi i32 [ %52, %51 ], [ 0, %33 ]
  %45 = load atomic i64, ptr %5 acquire, align 8
  %46 = icmp eq i64 %45, 1
  br i1 %46, label %47, label %77
47:
  %48 = icmp ugt i32 %44, 767
  br i1 %48, label %49, label %51
49:
  %50 = tail call i32 @sched_yield() #13
  br label %51
51:
  tail call void @llvm.aarch64.isb(i32 15)
  %52 = add nuw nsw i32 %44, 1
  %53 = icmp eq i32 %52, 2816
  br i1 %53, label %54, label %43
54:
  %55 = cmpxchg ptr %5, i64 1, i64 2 acq_rel acquire, align 8
  %56 = extractvalue { i64, i1 } %55, 1
  br i1 %56, label %57, label %77
57:
  %58 = tail call i32 @pthread_mutex_lock(ptr noundef nonnull %2) #13
  %59 = load atomic i64, ptr %5 acquire, align 8
  %60 = icmp eq i64 %59, 2
  br i1 %60, label %61, label %65
61:
  %62 = tail call i32 @pthread_cond_wait(ptr noundef nonnull %8, ptr noundef nonnull %2) #13
  %63 = load atomic i64, ptr %5 acquire, align 8
  %64 = icmp eq i64 %63, 2
  br i1 %64, label %61, label %65
65:
  %66 = tail call i32 @pthread_mutex_unlock(ptr noundef nonnull %2) #13
  br label %77
67:
  %68 = inttoptr i64 %10 to ptr
  tail call void @llvm.prefetch.p0(ptr %68, i32 1, i32 3, i32 1)
  %69 = add i64 %10, 1
  %70 = cmpxchg ptr %5, i64 %10, i64 %69 acq_rel acquire, align 8
  %71 = extractvalue { i64, i1 } %70, 1
  br i1 %71, label %72, label %77
72:
  %73 = load ptr, ptr %6, align 8
  tail call fastcc void @plait_sit_(ptr noundef %73, ptr noundef %68, ptr noundef nonnull %0) #14
  %74 = atomicrmw xchg ptr %5, i64 1 acq_rel, align 8
  %75 = and i64 %74, 2
  %76 = icmp eq i64 %75, 0
  br i1 %76, label %77, label %78
77:
  br label %9
78:
  %79 = tail call i32 @pthread_mutex_lock(ptr noundef nonnull %2) #13
  %80 = tail call i32 @pthread_mutex_unlock(ptr noundef nonnull %2) #13
  %81 = tail call i32 @pthread_cond_broadcast(ptr noundef nonnull %8) #13
  br label %77
}
define internal void @share(ptr nocapture noundef readonly %0, i32 noundef %1, i64 noundef %2, ptr noundef %3, ptr noundef %4) #0 {
  %6 = getelementptr inbounds i8, ptr %0, i64 16
  %7 = load ptr, ptr %6, align 8
  %8 = getelementptr inbounds i8, ptr %7, i64 156
  %9 = atomicrmw add ptr %8, i32 1 monotonic, align 4
  %10 = icmp eq i32 %9, 0
  br i1 %10, label %14, label %11
11:
  %12 = getelementptr inbounds i8, ptr %7, i64 24
  %13 = atomicrmw add ptr %12, i32 1 monotonic, align 8
  br label %14
14:
  %15 = getelementptr inbounds i8, ptr %7, i64 184
  %16 = load i32, ptr %15, align 8
  %17 = tail call i32 @getpid() #13
  %18 = icmp eq i32 %16, %17
  %19 = select i1 %18, i32 %1, i32 1
  tail call fastcc void @plait_launch_(ptr noundef %7, i32 noundef %19, i64 noundef %2, ptr noundef %3, ptr noundef %4) #14
  %20 = atomicrmw sub ptr %8, i32 1 monotonic, align 4
  %21 = icmp eq i32 %20, 1
  br i1 %21, label %25, label %22
22:
  %23 = getelementptr inbounds i8, ptr %7, i64 24
  %24 = atomicrmw sub ptr %23, i32 1 monotonic, align 8
  br label %25
25:
  ret void
}
declare void @llvm.lifetime.end.p0(i64 immarg, ptr nocapture) #1
define internal fastcc void @destroy(ptr nocapture noundef %0) unnamed_addr #0 {
  %2 = getelementptr inbounds i8, ptr %0, i64 184
  %3 = load i32, ptr %2, align 8
  %4 = tail call i32 @getpid() #13
  %5 = icmp eq i32 %3, %4
  br i1 %5, label %6, label %36
6:
  %7 = getelementptr inbounds i8, ptr %0, i64 8
  %8 = load i32, ptr %7, align 8
  %9 = icmp sgt i32 %8, 0
  br i1 %9, label %10, label %36
10:
  %11 = phi i64 [ %32, %31 ], [ 0, %6 ]
  %12 = load ptr, ptr %0, align 8
  %13 = getelementptr inbounds %struct.plait_worker_, ptr %12, i64 %11
  %14 = getelementptr inbounds i8, ptr %13, i64 128
  %15 = atomicrmw xchg ptr %14, i64 3 acq_rel, align 8
  %16 = icmp eq i64 %15, 0
  br i1 %16, label %31, label %17
17:
  %18 = getelementptr inbounds i8, ptr %13, i64 152
  %19 = tail call i32 @pthread_mutex_lock(ptr noundef nonnull %18) #13
  %20 = tail call i32 @pthread_mutex_unlock(ptr noundef nonnull %18) #13
  %21 = getelementptr inbounds i8, ptr %13, i64 200
  %22 = tail call i32 @pthread_cond_broadcast(ptr noundef nonnull %21) #13
  %23 = icmp eq i64 %15, 3
  br i1 %23, label %28, label %24
24:
  %25 = getelementptr inbounds i8, ptr %13, i64 144
  %26 = load i64, ptr %25, align 8
  %27 = tail call i32 @pthread_join(i64 noundef %26, ptr noundef null) #13
  br label %28
28:
  %29 = tail call i32 @pthread_cond_destroy(ptr noundef nonnull %21) #13
  %30 = tail call i32 @pthread_mutex_destroy(ptr noundef nonnull %18) #13
  br label %31
31:
  %32 = add nuw nsw i64 %11, 1
  %33 = load i32, ptr %7, align 8
  %34 = sext i32 %33 to i64
  %35 = icmp slt i64 %32, %34
  br i1 %35, label %10, label %36
36:
  %37 = load ptr, ptr %0, align 8
  tail call void @free(ptr noundef %37) #13
  tail call void @free(ptr noundef nonnull %0) #13
  ret void
}
define weak void @plait_pool_destroy(ptr noundef %0) local_unnamed_addr #0 {
  %2 = icmp eq ptr %0, null
  br i1 %2, label %8, label %3
3:
  %4 = getelementptr inbounds i8, ptr %0, i64 16
  %5 = load ptr, ptr %4, align 8
  %6 = icmp eq ptr %5, null
  br i1 %6, label %8, label %7
7:
  tail call fastcc void @destroy(ptr noundef nonnull %5) #14
  br label %8
8:
  ret void
}
declare i32 @sched_getaffinity(i32 noundef, i64 noundef, ptr noundef) local_unnamed_addr #4
declare i32 @getpid() local_unnamed_addr #4
declare i32 @__sched_cpucount(i64 noundef, ptr noundef) local_unnamed_addr #4
declare void @llvm.prefetch.p0(ptr nocapture readonly, i32 immarg, i32 immarg, i32 immarg) #5
define internal fastcc void @plait_sit_(ptr noundef %0, ptr noundef %1, ptr noundef %2) unnamed_addr #3 {
  %4 = alloca [6 x ptr], align 8
  call void @llvm.lifetime.start.p0(i64 48, ptr nonnull %4) #12
  call void @llvm.memset.p0.i64(ptr noundef nonnull align 8 dereferenceable(48) %4, i8 0, i64 48, i1 false)
  %5 = getelementptr inbounds i8, ptr %1, i64 52
  %6 = load i32, ptr %5, align 4
  %7 = sext i32 %6 to i64
  %8 = sub nsw i64 0, %7
  %9 = getelementptr inbounds %struct.plait_seat_, ptr %1, i64 %8
  %10 = mul nsw i32 %6, 6
  %11 = or disjoint i32 %10, 1
  %12 = getelementptr inbounds i8, ptr %1, i64 56
  %13 = load i32, ptr %12, align 8
  %14 = sub nsw i32 %13, %11
  %15 = tail call i32 @llvm.smin.i32(i32 %14, i32 6)
  %16 = getelementptr inbounds i8, ptr %1, i64 16
  %17 = load i64, ptr %16, align 16
  %18 = icmp sgt i32 %14, 0
  %19 = getelementptr inbounds i8, ptr %0, i64 24
  %20 = getelementptr inbounds i8, ptr %0, i64 12
  %21 = getelementptr inbounds i8, ptr %0, i64 8
  %22 = getelementptr inbounds i8, ptr %0, i64 16
  %23 = icmp eq ptr %2, null
  %24 = getelementptr inbounds i8, ptr %2, i64 136
  %25 = ptrtoint ptr %2 to i64
  %26 = getelementptr inbounds i8, ptr %1, i64 32
  %27 = getelementptr inbounds i8, ptr %1, i64 8
  %28 = getelementptr inbounds i8, ptr %1, i64 48
  %29 = sext i32 %11 to i64
  %30 = tail call i32 @llvm.smax.i32(i32 %15, i32 1)
  %31 = zext nneg i32 %30 to i64
  %32 = getelementptr %struct.plait_seat_, ptr %9, i64 %29
  br label %33
33:
  %34 = phi i64 [ %17, %3 ], [ %249, %243 ]
  br i1 %18, label %36, label %35
35:
  br i1 %23, label %156, label %124
36:
  %37 = phi i64 [ %122, %121 ], [ 0, %33 ]
  %38 = getelementptr inbounds [6 x ptr], ptr %4, i64 0, i64 %37
  %39 = load ptr, ptr %38, align 8
  %40 = icmp eq ptr %39, null
  br i1 %40, label %41, label %121
41:
  %42 = getelementptr %struct.plait_seat_, ptr %32, i64 %37
  %43 = getelementptr inbounds i8, ptr %42, i64 32
  %44 = load atomic i64, ptr %43 monotonic, align 32
  %45 = icmp slt i64 %44, 1
  br i1 %45, label %121, label %46
46:
  %47 = load atomic i32, ptr %19 monotonic, align 8
  %48 = tail call i32 @llvm.smax.i32(i32 %47, i32 0)
  %49 = load atomic i32, ptr %20 monotonic, align 4
  %50 = xor i32 %48, -1
  %51 = add i32 %49, %50
  %52 = icmp slt i32 %51, 0
  br i1 %52, label %56, label %53
53:
  %54 = load i32, ptr %21, align 8
  %55 = tail call i32 @llvm.smin.i32(i32 %51, i32 %54)
  br label %56
56:
  %57 = phi i32 [ 0, %46 ], [ %55, %53 ]
  %58 = icmp slt i32 %47, 1
  br i1 %58, label %63, label %59
59:
  %60 = add nsw i32 %57, %48
  %61 = add nuw nsw i32 %48, 1
  %62 = sdiv i32 %60, %61
  br label %63
63:
  %64 = phi i32 [ %62, %59 ], [ %57, %56 ]
  %65 = getelementptr inbounds i8, ptr %42, i64 52
  %66 = load i32, ptr %65, align 4
  %67 = icmp sgt i32 %66, %64
  %68 = icmp sgt i32 %66, %57
  %69 = select i1 %67, i1 true, i1 %68
  br i1 %69, label %119, label %70
70:
  %71 = add i32 %66, -1
  %72 = ptrtoint ptr %42 to i64
  %73 = sext i32 %71 to i64
  %74 = sext i32 %64 to i64
  %75 = sext i32 %57 to i64
  br label %79
76:
  %77 = add nsw i64 %80, %74
  %78 = icmp slt i64 %77, %75
  br i1 %78, label %79, label %119
79:
  %80 = phi i64 [ %73, %70 ], [ %77, %76 ]
  %81 = load ptr, ptr %0, align 8
  %82 = getelementptr inbounds %struct.plait_worker_, ptr %81, i64 %80
  %83 = getelementptr inbounds i8, ptr %82, i64 128
  %84 = cmpxchg ptr %83, i64 1, i64 %72 acq_rel acquire, align 8
  %85 = extractvalue { i64, i1 } %84, 1
  br i1 %85, label %119, label %86
86:
  %87 = load atomic i64, ptr %83 acquire, align 8
  %88 = icmp eq i64 %87, 0
  br i1 %88, label %89, label %107
89:
  %90 = cmpxchg ptr %83, i64 0, i64 3 acq_rel acquire, align 8
  %91 = extractvalue { i64, i1 } %90, 1
  br i1 %91, label %92, label %107
92:
  %93 = getelementptr inbounds i8, ptr %82, i64 136
  store ptr %0, ptr %93, align 8
  %94 = getelementptr inbounds i8, ptr %82, i64 152
  %95 = tail call i32 @pthread_mutex_init(ptr noundef nonnull %94, ptr noundef null) #13
  %96 = getelementptr inbounds i8, ptr %82, i64 200
  %97 = tail call i32 @pthread_cond_init(ptr noundef nonnull %96, ptr noundef null) #13
  %98 = tail call i32 @pthread_mutex_lock(ptr noundef nonnull %94) #13
  %99 = getelementptr inbounds i8, ptr %82, i64 144
  %100 = load ptr, ptr %22, align 8
  %101 = tail call i32 @pthread_create(ptr noundef nonnull %99, ptr noundef null, ptr noundef %100, ptr noundef nonnull %82) #13
  %102 = icmp eq i32 %101, 0
  br i1 %102, label %103, label %105
103:
  %104 = cmpxchg ptr %83, i64 3, i64 1 acq_rel acquire, align 8
  br label %105
105:
  %106 = tail call i32 @pthread_mutex_unlock(ptr noundef nonnull %94) #13
  br label %107
107:
  %108 = cmpxchg ptr %83, i64 1, i64 %72 acq_rel acquire, align 8
  %109 = extractvalue { i64, i1 } %108, 1
  br i1 %109, label %119, label %110
110:
  %111 = cmpxchg ptr %83, i64 2, i64 %72 acq_rel acquire, align 8
  %112 = extractvalue { i64, i1 } %111, 1
  br i1 %112, label %113, label %76
113:
  %114 = getelementptr inbounds i8, ptr %82, i64 152
  %115 = tail call i32 @pthread_mutex_lock(ptr noundef nonnull %114) #13
  %116 = tail call i32 @pthread_mutex_unlock(ptr noundef nonnull %114) #13
  %117 = getelementptr inbounds i8, ptr %82, i64 200
  %118 = tail call i32 @pthread_cond_broadcast(ptr noundef nonnull %117) #13
  br label %119
119:
  %120 = phi ptr [ null, %63 ], [ %82, %113 ], [ null, %76 ], [ %82, %79 ], [ %82, %107 ]
  store ptr %120, ptr %38, align 8
  br label %121
121:
  %122 = add nuw nsw i64 %37, 1
  %123 = icmp eq i64 %122, %31
  br i1 %123, label %35, label %36
124:
  %125 = load i32, ptr %5, align 4
  %126 = load ptr, ptr %24, align 8
  %127 = getelementptr inbounds i8, ptr %126, i64 24
  %128 = load atomic i32, ptr %127 monotonic, align 8
  %129 = tail call i32 @llvm.smax.i32(i32 %128, i32 0)
  %130 = getelementptr inbounds i8, ptr %126, i64 12
  %131 = load atomic i32, ptr %130 monotonic, align 4
  %132 = xor i32 %129, -1
  %133 = add i32 %131, %132
  %134 = icmp slt i32 %133, 0
  br i1 %134, label %139, label %135
135:
  %136 = getelementptr inbounds i8, ptr %126, i64 8
  %137 = load i32, ptr %136, align 8
  %138 = tail call i32 @llvm.smin.i32(i32 %133, i32 %137)
  br label %139
139:
  %140 = phi i32 [ 0, %124 ], [ %138, %135 ]
  %141 = icmp slt i32 %128, 1
  br i1 %141, label %146, label %142
142:
  %143 = add nsw i32 %140, %129
  %144 = add nuw nsw i32 %129, 1
  %145 = sdiv i32 %143, %144
  br label %146
146:
  %147 = phi i32 [ %145, %142 ], [ %140, %139 ]
  %148 = load ptr, ptr %126, align 8
  %149 = ptrtoint ptr %148 to i64
  %150 = sub i64 %25, %149
  %151 = sdiv exact i64 %150, 248
  %152 = sext i32 %140 to i64
  %153 = icmp sge i64 %151, %152
  %154 = icmp slt i32 %147, %125
  %155 = select i1 %153, i1 true, i1 %154
  br i1 %155, label %162, label %156
156:
  %157 = load atomic i64, ptr %26 monotonic, align 32
  %158 = icmp slt i64 %157, 1
  br i1 %158, label %162, label %159
159:
  %160 = atomicrmw sub ptr %26, i64 1 monotonic, align 32
  %161 = icmp slt i64 %160, 1
  br i1 %161, label %162, label %243
162:
  %163 = load i32, ptr %12, align 8
  %164 = icmp sgt i32 %163, 1
  br i1 %164, label %165, label %239
165:
  %166 = phi i32 [ %237, %235 ], [ %163, %162 ]
  %167 = phi i32 [ %236, %235 ], [ 1, %162 ]
  %168 = load i32, ptr %5, align 4
  %169 = sext i32 %168 to i64
  %170 = sub nsw i64 0, %169
  %171 = getelementptr inbounds %struct.plait_seat_, ptr %1, i64 %170
  %172 = add nsw i32 %168, %167
  %173 = srem i32 %172, %166
  %174 = sext i32 %173 to i64
  %175 = getelementptr inbounds %struct.plait_seat_, ptr %171, i64 %174
  %176 = select i1 %23, i32 1, i32 %167
  %177 = getelementptr inbounds i8, ptr %175, i64 32
  %178 = getelementptr inbounds i8, ptr %175, i64 24
  %179 = getelementptr inbounds i8, ptr %175, i64 40
  %180 = getelementptr inbounds i8, ptr %175, i64 16
  %181 = getelementptr inbounds i8, ptr %175, i64 48
  br label %182
182:
  %183 = phi i32 [ %176, %165 ], [ 1, %222 ]
  br i1 %23, label %216, label %184
184:
  %185 = load i32, ptr %5, align 4
  %186 = load ptr, ptr %24, align 8
  %187 = getelementptr inbounds i8, ptr %186, i64 24
  %188 = load atomic i32, ptr %187 monotonic, align 8
  %189 = tail call i32 @llvm.smax.i32(i32 %188, i32 0)
  %190 = getelementptr inbounds i8, ptr %186, i64 12
  %191 = load atomic i32, ptr %190 monotonic, align 4
  %192 = xor i32 %189, -1
  %193 = add i32 %191, %192
  %194 = icmp slt i32 %193, 0
  br i1 %194, label %199, label %195
195:
  %196 = getelementptr inbounds i8, ptr %186, i64 8
  %197 = load i32, ptr %196, align 8
  %198 = tail call i32 @llvm.smin.i32(i32 %193, i32 %197)
  br label %199
199:
  %200 = phi i32 [ 0, %184 ], [ %198, %195 ]
  %201 = icmp slt i32 %188, 1
  br i1 %201, label %206, label %202
202:
  %203 = add nsw i32 %200, %189
  %204 = add nuw nsw i32 %189, 1
  %205 = sdiv i32 %203, %204
  br label %206
206:
  %207 = phi i32 [ %205, %202 ], [ %200, %199 ]
  %208 = load ptr, ptr %186, align 8
  %209 = ptrtoint ptr %208 to i64
  %210 = sub i64 %25, %209
  %211 = sdiv exact i64 %210, 248
  %212 = sext i32 %200 to i64
  %213 = icmp sge i64 %211, %212
  %214 = icmp slt i32 %207, %185
  %215 = select i1 %213, i1 true, i1 %214
  br i1 %215, label %235, label %216
216:
  %217 = load atomic i64, ptr %177 monotonic, align 32
  %218 = icmp slt i64 %217, 1
  br i1 %218, label %235, label %219
219:
  %220 = atomicrmw sub ptr %177, i64 1 monotonic, align 32
  %221 = icmp slt i64 %220, 1
  br i1 %221, label %235, label %222
222:
  %223 = load i64, ptr %178, align 8
  %224 = atomicrmw add ptr %179, i64 1 monotonic, align 8
  %225 = xor i64 %224, -1
  %226 = add i64 %223, %225
  %227 = load ptr, ptr %1, align 128
  %228 = load ptr, ptr %27, align 8
  %229 = load i64, ptr %180, align 16
  %230 = load i32, ptr %181, align 16
  %231 = sext i32 %230 to i64
  %232 = mul nsw i64 %226, %231
  %233 = add nsw i64 %232, %229
  %234 = load i32, ptr %5, align 4
  tail call void %227(ptr noundef %228, i64 noundef %233, i32 noundef %234) #13
  br label %182
235:
  %236 = add nsw i32 %183, %167
  %237 = load i32, ptr %12, align 8
  %238 = icmp slt i32 %236, %237
  br i1 %238, label %165, label %239
239:
  br i1 %18, label %240, label %250
240:
  %241 = zext nneg i32 %30 to i64
  %242 = getelementptr %struct.plait_seat_, ptr %9, i64 %29
  br label %251
243:
  %244 = load ptr, ptr %1, align 128
  %245 = load ptr, ptr %27, align 8
  %246 = load i32, ptr %5, align 4
  tail call void %244(ptr noundef %245, i64 noundef %34, i32 noundef %246) #13
  %247 = load i32, ptr %28, align 16
  %248 = sext i32 %247 to i64
  %249 = add nsw i64 %34, %248
  br label %33
250:
  call void @llvm.lifetime.end.p0(i64 48, ptr nonnull %4) #12
  ret void
251:
  %252 = phi i64 [ 0, %240 ], [ %296, %295 ]
  %253 = getelementptr inbounds [6 x ptr], ptr %4, i64 0, i64 %252
  %254 = load ptr, ptr %253, align 8
  %255 = icmp eq ptr %254, null
  br i1 %255, label %295, label %256
256:
  %257 = getelementptr %struct.plait_seat_, ptr %242, i64 %252
  %258 = ptrtoint ptr %257 to i64
  %259 = getelementptr inbounds i8, ptr %254, i64 128
  %260 = load atomic i64, ptr %259 acquire, align 8
  %261 = icmp eq i64 %260, %258
  br i1 %261, label %262, label %265
262:
  %263 = cmpxchg ptr %259, i64 %258, i64 1 acq_rel acquire, align 8
  %264 = extractvalue { i64, i1 } %263, 1
  br i1 %264, label %295, label %265
265:
  %266 = add i64 %258, 1
  %267 = add i64 %258, 3
  br label %268
268:
  %269 = phi i32 [ 0, %265 ], [ %277, %276 ]
  %270 = load atomic i64, ptr %259 acquire, align 8
  %271 = icmp eq i64 %270, %266
  br i1 %271, label %272, label %295
272:
  %273 = icmp ugt i32 %269, 767
  br i1 %273, label %274, label %276
274:
  %275 = tail call i32 @sched_yield() #13
  br label %276
276:
  tail call void @llvm.aarch64.isb(i32 15)
  %277 = add nuw nsw i32 %269, 1
  %278 = icmp eq i32 %277, 2816
  br i1 %278, label %279, label %268
279:
  %280 = cmpxchg ptr %259, i64 %266, i64 %267 acq_rel acquire, align 8
  %281 = extractvalue { i64, i1 } %280, 1
  br i1 %281, label %282, label %295
282:
  %283 = getelementptr inbounds i8, ptr %254, i64 152
  %284 = tail call i32 @pthread_mutex_lock(ptr noundef nonnull %283) #13
  %285 = load atomic i64, ptr %259 acquire, align 8
  %286 = icmp eq i64 %285, %267
  br i1 %286, label %287, label %293
287:
  %288 = getelementptr inbounds i8, ptr %254, i64 200
  br label %289
289:
  %290 = tail call i32 @pthread_cond_wait(ptr noundef nonnull %288, ptr noundef nonnull %283) #13
  %291 = load atomic i64, ptr %259 acquire, align 8
  %292 = icmp eq i64 %291, %267
  br i1 %292, label %289, label %293
293:
  %294 = tail call i32 @pthread_mutex_unlock(ptr noundef nonnull %283) #13
  br label %295
295:
  %296 = add nuw nsw i64 %252, 1
  %297 = icmp eq i64 %296, %241
  br i1 %297, label %250, label %251
}
declare i32 @pthread_mutex_lock(ptr noundef) local_unnamed_addr #4
declare i32 @pthread_mutex_unlock(ptr noundef) local_unnamed_addr #4
declare void @llvm.aarch64.isb(i32) #6
declare i32 @sched_yield() local_unnamed_addr #4
declare i32 @pthread_cond_wait(ptr noundef, ptr noundef) local_unnamed_addr #7
declare void @llvm.memset.p0.i64(ptr nocapture writeonly, i8, i64, i1 immarg) #8
declare i32 @pthread_cond_broadcast(ptr noundef) local_unnamed_addr #4
define internal fastcc void @plait_launch_(ptr noundef %0, i32 noundef %1, i64 noundef %2, ptr noundef %3, ptr noundef %4) unnamed_addr #3 {
  %6 = getelementptr inbounds i8, ptr %0, i64 24
  %7 = load atomic i32, ptr %6 monotonic, align 8
  %8 = tail call i32 @llvm.smax.i32(i32 %7, i32 0)
  %9 = getelementptr inbounds i8, ptr %0, i64 12
  %10 = load atomic i32, ptr %9 monotonic, align 4
  %11 = xor i32 %8, -1
  %12 = add i32 %10, %11
  %13 = icmp slt i32 %12, 0
  br i1 %13, label %18, label %14
14:
  %15 = getelementptr inbounds i8, ptr %0, i64 8
  %16 = load i32, ptr %15, align 8
  %17 = tail call i32 @llvm.smin.i32(i32 %12, i32 %16)
  br label %18
18:
  %19 = phi i32 [ 0, %5 ], [ %17, %14 ]
  %20 = icmp slt i32 %7, 1
  br i1 %20, label %25, label %21
21:
  %22 = add nsw i32 %19, %8
  %23 = add nuw nsw i32 %8, 1
  %24 = sdiv i32 %22, %23
  br label %25
25:
  %26 = phi i32 [ %24, %21 ], [ %19, %18 ]
  %27 = add nsw i32 %26, 1
  %28 = tail call i32 @llvm.smin.i32(i32 %27, i32 %1)
  %29 = sext i32 %28 to i64
  %30 = icmp sgt i64 %29, %2
  %31 = trunc i64 %2 to i32
  %32 = select i1 %30, i32 %31, i32 %28
  %33 = icmp slt i32 %32, 2
  br i1 %33, label %34, label %40
34:
  %35 = icmp sgt i64 %2, 0
  br i1 %35, label %36, label %68
36:
  %37 = phi i64 [ %38, %36 ], [ 0, %34 ]
  tail call void %3(ptr noundef %4, i64 noundef %37, i32 noundef 0) #13
  %38 = add nuw nsw i64 %37, 1
  %39 = icmp eq i64 %38, %2
  br i1 %39, label %68, label %36
40:
  %41 = zext nneg i32 %32 to i64
  %42 = shl nuw nsw i64 %41, 7
  %43 = alloca i8, i64 %42, align 128
  %44 = freeze i64 %41
  %45 = sdiv i64 %2, %44
  %46 = mul i64 %45, %44
  %47 = sub i64 %2, %46
  br label %49
48:
  call fastcc void @plait_sit_(ptr noundef %0, ptr noundef nonnull %43, ptr noundef null) #14
  br label %68
49:
  %50 = phi i64 [ 0, %40 ], [ %66, %49 ]
  %51 = phi i64 [ 0, %40 ], [ %65, %49 ]
  %52 = getelementptr inbounds %struct.plait_seat_, ptr %43, i64 %50
  store ptr %3, ptr %52, align 128
  %53 = getelementptr inbounds i8, ptr %52, i64 8
  store ptr %4, ptr %53, align 8
  %54 = icmp sgt i64 %47, %50
  %55 = zext i1 %54 to i64
  %56 = add nsw i64 %45, %55
  %57 = getelementptr inbounds i8, ptr %52, i64 32
  store i64 %56, ptr %57, align 32
  %58 = getelementptr inbounds i8, ptr %52, i64 24
  store i64 %56, ptr %58, align 8
  %59 = getelementptr inbounds i8, ptr %52, i64 16
  store i64 %51, ptr %59, align 16
  %60 = getelementptr inbounds i8, ptr %52, i64 40
  store i64 0, ptr %60, align 8
  %61 = getelementptr inbounds i8, ptr %52, i64 48
  store i32 1, ptr %61, align 16
  %62 = getelementptr inbounds i8, ptr %52, i64 52
  %63 = trunc nuw nsw i64 %50 to i32
  store i32 %63, ptr %62, align 4
  %64 = getelementptr inbounds i8, ptr %52, i64 56
  store i32 %32, ptr %64, align 8
  %65 = add nsw i64 %56, %51
  %66 = add nuw nsw i64 %50, 1
  %67 = icmp eq i64 %66, %41
  br i1 %67, label %48, label %49
68:
  ret void
}
declare i32 @pthread_mutex_init(ptr noundef, ptr noundef) local_unnamed_addr #4
declare i32 @pthread_cond_init(ptr noundef, ptr noundef) local_unnamed_addr #4
declare i32 @pthread_create(ptr noundef, ptr noundef, ptr noundef, ptr noundef) local_unnamed_addr #4
declare void @free(ptr allocptr nocapture noundef) local_unnamed_addr #9
declare i32 @pthread_join(i64 noundef, ptr noundef) local_unnamed_addr #7
declare i32 @pthread_cond_destroy(ptr noundef) local_unnamed_addr #4
declare i32 @pthread_mutex_destroy(ptr noundef) local_unnamed_addr #4
declare i32 @llvm.smax.i32(i32, i32) #10
declare i32 @llvm.smin.i32(i32, i32) #10
attributes #0 = { nounwind optsize uwtable "frame-pointer"="non-leaf" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="generic" "target-features"="+fp-armv8,+neon,+v8a,-fmv,-outline-atomics" }
attributes #1 = { mustprogress nocallback nofree nosync nounwind willreturn memory(argmem: readwrite) }
attributes #2 = { mustprogress nofree nounwind optsize willreturn allockind("alloc,zeroed") allocsize(0,1) memory(inaccessiblemem: readwrite) "alloc-family"="malloc" "frame-pointer"="non-leaf" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="generic" "target-features"="+fp-armv8,+neon,+v8a,-fmv,-outline-atomics" }
attributes #3 = { inlinehint nounwind optsize uwtable "frame-pointer"="non-leaf" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="generic" "target-features"="+fp-armv8,+neon,+v8a,-fmv,-outline-atomics" }
attributes #4 = { nounwind optsize "frame-pointer"="non-leaf" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="generic" "target-features"="+fp-armv8,+neon,+v8a,-fmv,-outline-atomics" }
attributes #5 = { mustprogress nocallback nofree nosync nounwind willreturn memory(argmem: readwrite, inaccessiblemem: readwrite) }
attributes #6 = { mustprogress nofree nounwind willreturn }
attributes #7 = { optsize "frame-pointer"="non-leaf" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="generic" "target-features"="+fp-armv8,+neon,+v8a,-fmv,-outline-atomics" }
attributes #8 = { mustprogress nocallback nofree nounwind willreturn memory(argmem: write) }
attributes #9 = { mustprogress nounwind optsize willreturn allockind("free") memory(argmem: readwrite, inaccessiblemem: readwrite) "alloc-family"="malloc" "frame-pointer"="non-leaf" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="generic" "target-features"="+fp-armv8,+neon,+v8a,-fmv,-outline-atomics" }
attributes #10 = { nocallback nofree nosync nounwind speculatable willreturn memory(none) }
attributes #11 = { nounwind optsize allocsize(0,1) }
attributes #12 = { nounwind }
attributes #13 = { nounwind optsize }
attributes #14 = { optsize }
!llvm.module.flags = !{!0, !1, !2, !3}
!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 8, !"PIC Level", i32 2}
!2 = !{i32 7, !"uwtable", i32 2}
!3 = !{i32 7, !"frame-pointer", i32 1}
