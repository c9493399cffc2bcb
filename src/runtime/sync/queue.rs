//! A bounded queue with many senders and one receiver, which keeps nothing once its receiver is gone.
//!
//! In tokio's `mpsc` a value can slip in just as another thread drops the receiver. It then lives as long as the last
//! sender, so whoever waits for an answer to it waits for ever. The simulator cannot see that race.

use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;
pub use tokio::sync::mpsc::error::{SendError, TryRecvError};

/// Held to put a value in, and to close the queue, so that one comes wholly before the other.
type Door = Arc<Mutex<()>>;

#[derive(Debug)]
pub struct Sender<T> {
    queue: mpsc::Sender<T>,
    door: Door,
}

/// Dropping it drops all that is queued.
#[derive(Debug)]
pub struct Receiver<T> {
    queue: mpsc::Receiver<T>,
    door: Door,
}

/// A queue that holds `capacity` values, which must be one or more.
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let ((sender, receiver), door) = (mpsc::channel(capacity), Door::default());
    (Sender { queue: sender, door: Arc::clone(&door) }, Receiver { queue: receiver, door })
}

impl<T> Sender<T> {
    /// Waits for room. The value comes back if the receiver is gone.
    pub async fn send(&self, value: T) -> Result<(), SendError<T>> {
        match self.queue.reserve().await {
            Ok(room) => self.put(room, value),
            Err(_) => Err(SendError(value)),
        }
    }

    fn put(&self, room: mpsc::Permit<'_, T>, value: T) -> Result<(), SendError<T>> {
        let _door = self.door.lock();
        if self.queue.is_closed() {
            return Err(SendError(value));
        }
        room.send(value);
        Ok(())
    }

    /// Waits until the receiver is gone.
    pub async fn closed(&self) {
        self.queue.closed().await;
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), door: Arc::clone(&self.door) }
    }
}

impl<T> Receiver<T> {
    /// `None` once it is empty and has no sender. A call that is dropped loses nothing.
    pub async fn recv(&mut self) -> Option<T> {
        self.queue.recv().await
    }

    pub fn try_recv(&mut self) -> Result<T, TryRecvError> {
        self.queue.try_recv()
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let _door = self.door.lock();
        self.queue.close();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::task::{Context, Wake, Waker};

    use super::*;
    use crate::block_on;

    #[test]
    fn a_value_that_found_room_just_before_the_receiver_went_comes_back() {
        let (sender, receiver) = bounded(1);
        let room = sender.queue.try_reserve().unwrap();
        drop(receiver);
        assert_eq!(sender.put(room, 7), Err(SendError(7)));
    }

    /// Counts the times that it is woken with the door held. A waker runs in the midst of a put or a close.
    struct Witness(Door, AtomicUsize);

    impl Wake for Witness {
        fn wake(self: Arc<Self>) {
            self.1.fetch_add(self.0.try_lock().is_err().into(), Ordering::Relaxed);
        }
    }

    #[test]
    fn a_put_and_a_close_shut_each_other_out() {
        let (sender, mut receiver) = bounded(1);
        let witness = Arc::new(Witness(Arc::clone(&sender.door), AtomicUsize::new(0)));
        let waker = Waker::from(Arc::clone(&witness));
        let (context, mut closed) = (&mut Context::from_waker(&waker), pin!(sender.closed()));
        assert!(
            pin!(receiver.recv()).poll(context).is_pending() && closed.as_mut().poll(context).is_pending()
        );
        assert!(pin!(sender.send(7)).poll(context).is_ready());
        assert_eq!(witness.1.load(Ordering::Relaxed), 1);
        drop(receiver);
        assert_eq!(witness.1.load(Ordering::Relaxed), 2);
    }

    #[test]
    fn what_is_queued_goes_with_the_receiver_though_a_sender_stays() {
        block_on(async {
            let ((sender, receiver), value) = (bounded(2), Arc::new(()));
            sender.send(Arc::clone(&value)).await.unwrap();
            assert_eq!(Arc::strong_count(&value), 2);
            drop(receiver);
            assert!(sender.send(Arc::clone(&value)).await.is_err());
            assert_eq!(Arc::strong_count(&value), 1);
        });
    }
}
