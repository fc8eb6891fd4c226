//! The macros. Each declares a call site, and evaluates nothing unless that is switched on.

/// Records the time until the returned [`Span`](crate::Span) is dropped, as a slice on this
/// thread.
///
/// It takes a category, a name, and any number of `key = value` [arguments](crate::Argument).
/// The category is a constant. The name is a literal, or any string known only at run time.
/// While nobody records the category, neither the name nor the values are evaluated.
///
/// ```
/// # let table = String::from("users");
/// let _span = cdp_trace::span!("db", "query", rows = 3u64, table = table);
/// let _step = cdp_trace::span!("db", format!("scan {table}"), "index.used" = false);
/// ```
#[macro_export]
macro_rules! span {
    ($($input:tt)+) => {
        $crate::__event!(span(), ::core::default::Default::default(), $($input)+)
    };
}

/// Like [`span!`], for work that outlives a function call or moves between threads, such as a
/// request or a future. The [`AsyncSpan`](crate::AsyncSpan) is shown in a lane of its own.
///
/// With `parent:` it is nested under another one.
///
/// ```
/// let request = cdp_trace::async_span!("http", "request", path = "/cart");
/// let lookup = cdp_trace::async_span!(parent: &request, "db", "lookup");
/// std::thread::spawn(move || drop(lookup)).join().unwrap();
/// ```
#[macro_export]
macro_rules! async_span {
    (parent: $parent:expr, $($input:tt)+) => {
        $crate::__event!(
            async_span(::core::option::Option::Some($parent)),
            ::core::default::Default::default(),
            $($input)+
        )
    };
    ($($input:tt)+) => {
        $crate::__event!(
            async_span(::core::option::Option::None),
            ::core::default::Default::default(),
            $($input)+
        )
    };
}

/// Records a moment on this thread. It takes what [`span!`] takes.
///
/// ```
/// cdp_trace::instant!("db", "cache_miss", key = 7u64);
/// ```
#[macro_export]
macro_rules! instant {
    ($($input:tt)+) => {
        $crate::__event!(instant(), (), $($input)+)
    };
}

/// Records the new value, an integer or a float, of a counter that the whole process shares.
///
/// The category and the name are as for [`span!`].
///
/// ```
/// cdp_trace::counter!("db", "queue_depth", 3);
/// ```
#[macro_export]
macro_rules! counter {
    ($category:expr, $name:literal, $value:expr $(,)?) => {
        $crate::__event!(
            counter(),
            (),
            $category,
            $name,
            value = $crate::__private::number(&$value)
        )
    };
    ($category:expr, $name:expr, $value:expr $(,)?) => {
        $crate::__event!(
            counter(),
            (),
            $category,
            $name,
            value = $crate::__private::number(&$value)
        )
    };
}

/// Marks a place where a client may slow the program down, to see what would follow.
///
/// It does nothing unless a running trace has this name in its `syntheticDelays`. Then the
/// thread sleeps here, for two seconds at most, in a span of the category `synthetic_delay`.
///
/// ```
/// cdp_trace::delay_point!("db.commit");
/// ```
#[macro_export]
macro_rules! delay_point {
    ($name:literal $(,)?) => {
        if let ::core::option::Option::Some(pause) = $crate::__private::Pause::at($name) {
            let _span =
                $crate::span!($crate::__private::SYNTHETIC_DELAY, $name, seconds = pause.seconds());
            pause.wait();
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __event {
    (
        @site $method:ident($($extra:expr)?), $off:expr, $category:expr, $fixed:expr, $dynamic:expr,
        $($key:tt = $value:expr),*
    ) => {
        match {
            #[$crate::__private::linkme::distributed_slice($crate::__private::CDP_TRACE_CALL_SITES)]
            #[linkme(crate = $crate::__private::linkme)]
            static CDP_TRACE_CALL_SITE: $crate::__private::CallSite = $crate::__private::CallSite::new(
                $category,
                $fixed,
                &[$($crate::__event!(@key $key)),*],
                (::core::file!(), ::core::line!()),
            );
            CDP_TRACE_CALL_SITE.enabled()
        } {
            ::core::option::Option::Some(site) => site.$method(
                $crate::__private::MacroArguments($dynamic, [$($crate::Argument::to_value(&$value)),*]),
                $($extra)?
            ),
            ::core::option::Option::None => $off,
        }
    };
    (@key $key:ident) => { ::core::stringify!($key) };
    (@key $key:literal) => { $key };
    (
        $method:ident $extra:tt, $off:expr, $category:expr, $name:literal
        $(, $key:tt = $value:expr)* $(,)?
    ) => {
        $crate::__event!(
            @site $method $extra, $off, $category, $name, ::core::option::Option::None,
            $($key = $value),*
        )
    };
    (
        $method:ident $extra:tt, $off:expr, $category:expr, $name:expr
        $(, $key:tt = $value:expr)* $(,)?
    ) => {
        $crate::__event!(
            @site $method $extra, $off, $category, "",
            ::core::option::Option::Some(::core::convert::AsRef::<str>::as_ref(&$name)),
            $($key = $value),*
        )
    };
}
