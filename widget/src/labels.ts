const ENGLISH = {
  title: "Notifications",
  bellUnread: "Notifications, {} unread",
  arrival: "New notification: {}",
  close: "Close",
  inbox: "Inbox",
  unread: "Unread",
  archived: "Archived",
  markAllRead: "Mark all as read",
  markRead: "Mark as read",
  markUnread: "Mark as unread",
  archive: "Archive",
  unarchive: "Move to inbox",
  delete: "Delete",
  confirmDelete: "Delete for good?",
  showMore: "Show more",
  showLess: "Show less",
  justNow: "just now",
  untitled: "Notification",
  damaged: "This notification can’t be shown",
  loading: "Loading…",
  inboxEmpty: "No notifications yet",
  inboxEmptyHint: "New ones will appear here.",
  unreadEmpty: "You’re all caught up",
  unreadEmptyHint: "There is nothing left to read.",
  archivedEmpty: "Nothing archived",
  archivedEmptyHint: "What you archive is kept here.",
  offline: "No connection",
  offlineHint: "Trying to reconnect…",
  loadFailed: "Couldn’t load notifications",
  saveFailed: "Couldn’t save that change",
  retry: "Try again",
  signedOut: "You’re signed out",
  signedOutHint: "Sign in to see your notifications.",
  preferences: "Preferences",
  back: "Back to notifications",
  preferencesHint:
    "Tick what you want to get. Changes are saved at once. Essential messages always arrive.",
  preferencesFailed: "Couldn’t load preferences",
  category: "Category",
  everything: "Everything",
  everythingOffHint:
    "Where everything is off, ticking one category also lets through any that are not listed here.",
  email: "Email",
  quietHours: "Quiet hours",
  quietHoursHint: "Email waits until quiet hours end.",
  quietHoursInvalid: "Not saved: choose two different times.",
  from: "From",
  to: "To",
  timeZone: "Time zone: {}",
};

export type Labels = typeof ENGLISH;

const CHINESE: Labels = {
  title: "通知",
  bellUnread: "通知，{} 条未读",
  arrival: "新通知：{}",
  close: "关闭",
  inbox: "收件箱",
  unread: "未读",
  archived: "已归档",
  markAllRead: "全部标为已读",
  markRead: "标为已读",
  markUnread: "标为未读",
  archive: "归档",
  unarchive: "移回收件箱",
  delete: "删除",
  confirmDelete: "永久删除？",
  showMore: "展开",
  showLess: "收起",
  justNow: "刚刚",
  untitled: "通知",
  damaged: "无法显示这条通知",
  loading: "加载中…",
  inboxEmpty: "暂无通知",
  inboxEmptyHint: "新通知会显示在这里。",
  unreadEmpty: "没有未读通知",
  unreadEmptyHint: "所有通知都已读完。",
  archivedEmpty: "暂无归档",
  archivedEmptyHint: "归档的通知会保存在这里。",
  offline: "连接已断开",
  offlineHint: "正在重新连接…",
  loadFailed: "通知加载失败",
  saveFailed: "操作未能保存",
  retry: "重试",
  signedOut: "尚未登录",
  signedOutHint: "登录后即可查看通知。",
  preferences: "通知设置",
  back: "返回通知",
  preferencesHint: "勾选你想接收的通知，更改会立即保存。必要的通知始终会送达。",
  preferencesFailed: "通知设置加载失败",
  category: "类别",
  everything: "全部",
  everythingOffHint: "在已全部关闭的一列中勾选某个类别后，未在此列出的通知也会恢复接收。",
  email: "邮件",
  quietHours: "免打扰时段",
  quietHoursHint: "邮件会等到免打扰时段结束后再发送。",
  quietHoursInvalid: "尚未保存：请选择两个不同的时间。",
  from: "开始",
  to: "结束",
  timeZone: "时区：{}",
};

export interface Language {
  /** A valid BCP 47 tag, for dates and for screen readers. */
  locale: string;
  labels: Labels;
}

/** A language with no labels, built in or given, falls back to English, dates included. */
export function chooseLanguage(wanted: string, own?: Partial<Labels> | null): Language {
  const { language, baseName } = parseLocale(wanted);
  const labels = { ...(language === "zh" ? CHINESE : ENGLISH), ...own };
  return { locale: own || language === "zh" || language === "en" ? baseName : "en", labels };
}

function parseLocale(tag: string): Intl.Locale {
  try {
    return new Intl.Locale(tag.replaceAll("_", "-"));
  } catch {
    return new Intl.Locale("en");
  }
}

export function fill(label: string, value: string | number): string {
  return label.replace("{}", () => `${value}`);
}
