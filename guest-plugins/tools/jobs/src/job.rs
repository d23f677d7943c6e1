//! One background command, and its unread output.

use std::{
    cell::{Cell, OnceCell, RefCell},
    rc::Rc,
};

use cordis_sdk::{
    callback,
    harness::{self, ShellRequest, shell},
    text, within_any, workspace,
};
use futures::{
    FutureExt,
    channel::oneshot::{self, Receiver},
    future::{AbortHandle, Abortable, LocalBoxFuture, Shared},
};

/// How many bytes of unread output are kept when the buffer is trimmed. The oldest are dropped.
const MAX_UNREAD: usize = 1_000_000;

pub struct Job {
    id: u32,
    command: String,
    /// The conversation that started the job. It is cleared once that conversation has been told
    /// that the job ended.
    to_tell: RefCell<Option<String>>,
    unread: RefCell<String>,
    dropped: Cell<usize>,
    end: OnceCell<String>,
    ended: Shared<Receiver<()>>,
    abort: AbortHandle,
}

impl Job {
    /// Returns the job, and the future that runs it.
    pub fn new(id: u32, request: ShellRequest) -> (Rc<Self>, LocalBoxFuture<'static, ()>) {
        let ((running, ended), (abort, aborts)) = (oneshot::channel(), AbortHandle::new_pair());
        let (command, (unread, dropped, end)) =
            (text::start(&request.command, 200).into(), Default::default());
        let to_tell = harness::conversation().into();
        let job = Rc::new(Self {
            id,
            command,
            to_tell,
            unread,
            dropped,
            end,
            ended: ended.shared(),
            abort,
        });
        let (printing, ending) = (Rc::downgrade(&job), job.clone());
        let on_output = callback(async move |text: String, _| {
            printing.upgrade().inspect(|job| job.print(&text));
            Ok(())
        });
        // The job runs outside this call, and so must enter the call's workspace again.
        let run = within_any(workspace::realm(), shell::run(request, Some(on_output)));
        let work = async move {
            // Dropping the call cancels it, which kills the command.
            if let Ok(ran) = Abortable::new(run, aborts).await.map(Result::flatten) {
                ran.iter().for_each(|ran| ending.print(&ran.output));
                let end =
                    ran.map_or_else(|error| error.message().into(), |ran| ran.exit.to_string());
                ending.end.get_or_init(|| end);
            }
            drop(running);
        };
        (job, work.boxed_local())
    }

    fn print(&self, text: &str) {
        let mut unread = self.unread.borrow_mut();
        unread.push_str(text);
        // Trim only at twice the limit, so that heavy output does not cause a copy for every chunk.
        if unread.len() > 2 * MAX_UNREAD {
            let cut = unread.ceil_char_boundary(unread.len() - MAX_UNREAD);
            unread.drain(..cut);
            self.dropped.update(|dropped| dropped.saturating_add(cut));
        }
    }

    pub fn is_running(&self) -> bool {
        self.end.get().is_none()
    }

    pub fn ended(&self) -> impl Future + Unpin + use<> {
        self.ended.clone()
    }

    pub fn kill(&self) {
        self.end.get_or_init(|| "killed".into());
        self.abort.abort();
    }

    fn state(&self) -> &str {
        self.end.get().map_or("running", String::as_str)
    }

    pub fn describe(&self) -> String {
        format!("job {} [{}] {}", self.id, self.state(), self.command)
    }

    /// Returns the output since the last read, followed by the job's state.
    pub fn read(&self) -> String {
        if !self.is_running() {
            self.to_tell.take();
        }
        let gap = match self.dropped.take() {
            0 => String::new(),
            dropped => format!("[{dropped} bytes left out]\n"),
        };
        let unread = self.unread.take();
        let end = if unread.is_empty() || unread.ends_with('\n') { "" } else { "\n" };
        format!("{gap}{unread}{end}[{}]", self.state())
    }

    /// Returns a notice that the job has ended. It is returned only once, and only to the
    /// conversation that started the job.
    pub fn news(&self, session: &str) -> Option<String> {
        self.to_tell.borrow_mut().take_if(|owner| owner == session && !self.is_running())?;
        Some(format!("A background job has ended: {}\nRead it with job_output.", self.describe()))
    }
}
